import re
from collections.abc import Iterator
from typing import Any

from django import forms
from django.forms.models import construct_instance
from unfold.widgets import UnfoldAdminTextInputWidget

from core.configuration.forms import ConnectionForm
from core.connections.request_templates import placeholders
from enrichment.models import Mode, Vendor
from enrichment.models.vendors import OWN_PLACEHOLDERS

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

    def clean(self) -> dict[str, Any]:
        super().clean()
        if not self.errors:
            for name, problem in _contradictions(construct_instance(self, Vendor())):
                self.add_error(name, problem)
        return self.cleaned_data


def _contradictions(vendor: Vendor) -> Iterator[tuple[str, str]]:
    sent = placeholders(vendor.submit, vendor.headers)
    if not sent - OWN_PLACEHOLDERS:
        yield "submit", "The request must name the contact, with a placeholder such as {{email}}."
    if vendor.calls_back and "callback_url" not in sent:
        yield "mode", "The request has no {{callback_url}}, so this vendor cannot call back."
    elif vendor.mode != Mode.SYNC and not (vendor.can_poll or (vendor.calls_back and vendor.callback.events)):
        yield "mode", "This needs the path to the job id, and a request for a result with {{job_id}}."
    elif vendor.mode == Mode.SYNC and vendor.job_id:
        yield "mode", "This vendor answers with a job id, so its results cannot arrive in the same call."
    if vendor.honours_idempotency_key and "ref" not in sent:
        yield "honours_idempotency_key", "The request must send {{ref}} as its idempotency key."
    if not vendor.requires or not all(vendor.requires):
        yield "requires", 'Name at least one property in each set, such as [["email"]].'
