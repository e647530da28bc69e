"""Picks a source's event by name."""

from typing import Any

from django import forms
from django.core import signing
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminSelect2Widget

from core.admin import OperationForm, Refused, operation
from paging.admin.rows import as_refusal
from paging.models import Source
from paging.services import events


class EventForm(OperationForm):
    """Each option is signed and carries its name, so that confirming spends no more of the allowance."""

    event = forms.CharField(widget=UnfoldAdminSelect2Widget, error_messages={"required": "Choose an event."})
    instead_of = forms.CharField(widget=forms.HiddenInput, required=False, label="")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._signer = signing.Signer(salt=f"paging.events:{self.target.pk}")
        if not self.is_valid():
            self._offer_events()

    def clean_event(self) -> list[str]:
        try:
            return self._signer.unsign_object(self.cleaned_data["event"])
        except signing.BadSignature as error:
            raise forms.ValidationError("Choose an event from the list.") from error

    def _offer_events(self) -> None:
        with as_refusal():
            found = events.listed(source=self.target)
        if not found.labels:
            raise Refused("The account has no events. Check the source's region and client id.")
        options = {
            key: (self._signer.sign_object([key, label]), label) for key, label in found.labels.items()
        }
        chosen, field = self.target.variables.get(events.VARIABLE, ""), self.fields["event"]
        field.widget.choices = [("", "Type or pick a name"), *options.values()]
        self.initial = {"event": options.get(chosen, ("",))[0], "instead_of": chosen}
        if not found.is_whole:
            field.help_text = (
                f"These are the latest {len(options):,}. For an older one, type its id under Variables."
            )


class EventChoice:
    """For the source's admin."""

    @operation(
        "Choose event",
        explain="Runs read this event's attendees, unless a workflow passes another.",
        form=EventForm,
        when=events.can_list,
        permission="administer",
        icon="event",
    )
    def choose_event(self, request: HttpRequest, source: Source, data: dict[str, Any]) -> str:
        event_id, label = data["event"]
        if not events.choose(source=source, event_id=event_id, name=label, instead_of=data["instead_of"]):
            raise Refused("Someone else chose an event while your page was open. That stays.")
        return f"{source} reads {label}. Choose Preview to see who would be imported."
