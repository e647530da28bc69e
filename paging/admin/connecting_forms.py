from typing import Any

from django import forms

from core.admin import OperationForm
from core.configuration.forms import PairsField
from core.configuration.sign_in import (
    METHODS,
    USUAL_SIGN_INS,
    AddressForm,
    choice_field,
    text_field,
)
from core.connections.credentials import Auth
from paging.rules.objects import CONTACTS

WORK_IT_OUT = {"": "Let Spillway find out"}
STYLES = {
    "token": "A cursor in the answer is sent back",
    "url": "The answer holds the next page's address",
    "page": "By page number",
    "offset": "By the number of records to skip",
    "none": "One page is always the whole list",
}


class FoundField(forms.CharField):
    """A choice among what the API's answer turns out to hold."""

    def __init__(self, label: str, help_text: str = "") -> None:
        widget = choice_field(label, {}).widget
        super().__init__(label=label, help_text=help_text, required=False, max_length=500, widget=widget)


class PagingForm(forms.Form):
    style = choice_field("Paging", WORK_IT_OUT | STYLES)
    param = text_field("Name of the parameter", "From the API's documentation, such as cursor or page.")
    send_in = choice_field("It goes in", {"query": "The address", "body": "The POST", "header": "A header"})


def told_paging(answers: dict[str, Any]) -> dict[str, Any]:
    """As much of a paging table as a PagingForm was given."""
    style, (place, _, where) = answers["style"], answers.get("next", "").partition(":")
    told = {"style": style} if style else {}
    if style in ("token", "url") and where:
        told["next_header" if place == "header" else "next"] = where
    if style in ("token", "page", "offset") and answers["param"]:
        told |= {"param": answers["param"], "send_in": answers["send_in"] or "query"}
    return told


class SourceAddressForm(AddressForm, PagingForm):
    address = text_field(
        "Address",
        "The one that lists the records, such as https://api.example.com/v1/contacts?limit=100",
        required=True,
        max_length=4000,
    )
    sign_in = choice_field("Sign-in", WORK_IT_OUT | METHODS)
    variables = PairsField(help_text="If the address has {{event_id}}, type event_id = 1042.")
    object_type = text_field("Kind of record", "contacts, companies, deals, or a type id.", initial=CONTACTS)
    id_property = text_field("Match on", "Email, or a property that HubSpot keeps unique.", initial="Email")

    records = FoundField("The records")
    record_id = FoundField("Each record's id")
    next = FoundField("The cursor or address is in")

    MORE = ("object_type", "id_property", "variables", *AddressForm.MORE)

    @property
    def table(self) -> dict[str, Any]:
        data = self.cleaned_data
        given = {name: data[name] for name in ("variables", "object_type", "id_property") if data[name]}
        return super().table | given | {"request": self.request}

    @property
    def told(self) -> dict[str, Any]:
        return told_paging(self.cleaned_data)

    @property
    def sign_ins(self) -> tuple[Auth, ...]:
        if self.cleaned_data["sign_in"]:
            return (self.auth,)
        return USUAL_SIGN_INS if self.cleaned_data["secret"] else (Auth(type="none"),)


class FindPagingForm(OperationForm, PagingForm):
    pass
