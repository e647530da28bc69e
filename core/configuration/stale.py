"""A form saves only what its user changed, however long its page has been open."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.datastructures import MultiValueDict
from django.utils.text import Truncator

CONFLICT = (
    "Someone changed this to “{}” while your page was open. Nothing was saved. "
    "Save again to replace that with yours."
)
ROW_REMOVED = "Someone removed a row that you changed. Nothing was saved. Delete it, or add it again."
ROW_CHANGED = "Someone changed a row that you are deleting. Nothing was saved. Look at it, and save again."


class MergingForm(forms.ModelForm[Any]):
    """The page posts back what it showed, in Django's hidden initial inputs.

    A field that someone else has changed since takes their value, unless this user changed it too, which is
    an error once. The caller locks the row, so that nothing changes between this and the save.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.changed_by_others: list[str] = []
        self._compared = [
            name
            for name, field in self.fields.items()
            if name != "change_reason" and not isinstance(field.widget, forms.PasswordInput)
        ]
        self._is_from_page = any(self.add_initial_prefix(name) in self.data for name in self._compared)
        if self._is_from_page or not (self.is_bound or self.instance._state.adding):
            for name in self._compared:
                self.fields[name].show_hidden_initial = True

    def full_clean(self) -> None:
        conflicts = self._merge() if self._is_from_page and not self.instance._state.adding else []
        super().full_clean()
        for field in conflicts:
            self.add_error(field.name, CONFLICT.format(_in_words(field)))
        if self.errors and self._is_from_page and not self.instance._state.adding:
            self.instance.refresh_from_db()  # The figures around the form must not show what was only typed.

    def _merge(self) -> list[forms.BoundField]:
        """Rewrite the data as if the page had been opened just now. Returns the fields in conflict."""
        data = self.data = self.data.copy()  # type: ignore[attr-defined]
        conflicts = []
        for bound in map(self.__getitem__, self._compared):
            field, stored = bound.field, bound.field.prepare_value(bound.initial)
            shown = field.hidden_widget().value_from_datadict(data, self.files, bound.html_initial_name)
            if not field.has_changed(bound.initial, shown):
                continue
            self.changed_by_others.append(str(bound.label))
            if not _was_edited(bound, shown):
                _post(data, bound.html_name, stored)
            elif field.has_changed(bound.initial, bound.data):
                conflicts.append(bound)
            _post(data, bound.html_initial_name, stored)
        return conflicts


class MergingFormSet(forms.BaseInlineFormSet[Any, Any, Any]):
    """For rows that are MergingForms, when someone else has removed or changed one meanwhile."""

    def _construct_form(self, i: int, **kwargs: Any) -> Any:
        form = super()._construct_form(i, **kwargs)  # type: ignore[misc]
        if self.is_bound and i < self.initial_form_count() and form.instance._state.adding:
            form.fields["id"].error_messages["invalid_choice"] = ROW_REMOVED
            if not set(form.changed_data) - {"id"}:
                form.data = form.data.copy()
                form.data[form.add_prefix("DELETE")] = "on"
        return form

    def clean(self) -> None:
        super().clean()
        for form in self.initial_forms:
            is_deleted = form.cleaned_data.get("DELETE")
            if is_deleted and form.changed_by_others:
                raise ValidationError(ROW_CHANGED)
            if not is_deleted and form.instance._state.adding:
                raise ValidationError(ROW_REMOVED)


def _was_edited(bound: forms.BoundField, shown: Any) -> bool:
    try:
        return bound.field.has_changed(bound.field.to_python(shown), bound.data)
    except ValidationError:
        return True


def _post(data: MultiValueDict[str, Any], name: str, value: Any) -> None:
    values = value if isinstance(value, list | tuple) else ["" if value is None else value]
    data.setlist(name, list(map(str, values)))


def _in_words(bound: forms.BoundField) -> str:
    value = bound.field.prepare_value(bound.initial)
    if isinstance(value, bool):
        return "yes" if value else "no"
    labels = {str(choice): str(label) for choice, label in getattr(bound.field, "choices", ())}
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return Truncator(", ".join(labels.get(str(each), str(each)) for each in values) or "blank").chars(200)
