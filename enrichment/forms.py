import re
from typing import Any

from django import forms
from unfold.widgets import UnfoldAdminTextInputWidget

from core.forms import ConnectionForm

_THOUSANDS_SEPARATOR = re.compile(r"(?<=[0-9])[, _](?=[0-9]{3}(?![0-9]))")


class CountField(forms.IntegerField):
    """A whole number as people type it: 10000 or 10,000."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "widget": UnfoldAdminTextInputWidget({"inputmode": "numeric"})})

    def to_python(self, value: Any) -> int | None:
        if isinstance(value, str) and "." in value:  # Django would read 10.000 as ten.
            raise forms.ValidationError(self.error_messages["invalid"], code="invalid")
        return super().to_python(_THOUSANDS_SEPARATOR.sub("", value) if isinstance(value, str) else value)


class VendorForm(ConnectionForm):
    """For the admin and for `spillway apply`."""

    class Meta:
        field_classes = dict.fromkeys(["daily_budget", "monthly_budget", "max_open_jobs"], CountField)
