from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from core.addresses import origin
from core.secrets import SHORTEST_SECRET, own_secrets

MAX_REASON = 500


class ChangeForm(forms.ModelForm[Any]):
    """The base of every form that edits configuration, in the admin and in `spillway apply`."""

    change_reason = forms.CharField(
        label="Reason for this change",
        help_text="Optional. Kept in the audit log.",
        max_length=MAX_REASON,
        required=False,
        widget=UnfoldAdminTextInputWidget,
    )


class ConnectionForm(ChangeForm):
    def clean_secret(self) -> str:
        secret = self.cleaned_data["secret"]
        if any(own in secret for own in own_secrets() if len(own) >= SHORTEST_SECRET):
            raise ValidationError("This is one of Spillway's own secrets, which never go to another service.")
        if not (secret.isascii() and secret.isprintable()):
            raise ValidationError("The key holds a line break or an unusual character. Copy it again.")
        return secret

    def clean(self) -> dict[str, Any]:
        super().clean()
        data, stored = self.cleaned_data, self.instance
        if stored.secret and data.get("secret") == "":
            # Otherwise whoever may edit this page could have the stored key sent to a server of their own.
            auth = data.get("auth") or stored.auth
            before = {origin(stored.base_url), origin(stored.auth.token_url)}
            if (
                {origin(data.get("base_url", stored.base_url)), origin(auth.token_url)}
                - before
                - {origin("")}
            ):
                self.add_error("secret", "The address changed, so enter the key again.")
        return data


class PairsField(forms.CharField):
    """A table of text, typed as one `name = value` on each line."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": False, "widget": UnfoldAdminTextareaWidget({"rows": 2}), **kwargs})

    def prepare_value(self, value: Any) -> Any:
        return (
            "\n".join(f"{name} = {text}" for name, text in value.items())
            if isinstance(value, dict)
            else value
        )

    def to_python(self, value: Any) -> Any:
        try:
            return parse_pairs(super().to_python(self.prepare_value(value)) or "")
        except ValueError as error:
            raise ValidationError(str(error)) from error

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (self.prepare_value(initial) or "").split() != (data or "").split()


def parse_pairs(text: str) -> dict[str, str]:
    """Reads `name=value` lines. Raises ValueError naming the line that is not one."""
    pairs = {}
    for line in filter(str.strip, text.splitlines()):
        name, equals, value = line.partition("=")
        if not equals or not name.strip():
            raise ValueError(f"“{line[:60]}” is not of the form name = value.")
        pairs[name.strip()] = value.strip()
    return pairs


class MappingForm(forms.ModelForm[Any]):
    value_map = PairsField(label="Replacements", help_text="One on each line: their value = HubSpot's value")
