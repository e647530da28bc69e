"""Adds a source from an address and a key."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from django.contrib import messages
from django.core import signing
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from core.admin.connecting import ConnectPage
from core.configuration.sections import ConfigurationError
from core.configuration.sign_in import (
    sign_in_words,
)
from core.reports import Notice
from paging.admin.connecting_forms import WORK_IT_OUT, SourceAddressForm
from paging.models import Source
from paging.rules import proposals
from paging.services import proving
from paging.services.proving import Findings
from portal import properties
from portal.client import HubSpot, HubSpotError, Lane, is_connected

PROOF_SECONDS = 3600


class ConnectSource(ConnectPage):
    form_class = SourceAddressForm
    title = "Connect an API"
    template = "paging/connect.html"

    def submit(self, form: SourceAddressForm) -> HttpResponse | None:
        # The proof holds only for the answers that it was made with, the key among them.
        asked = [form.table, form.sign_ins, form.told, form.cleaned_data["secret"]]
        signer = signing.TimestampSigner(salt=f"spillway.proof:{msgspec.json.encode(asked).decode()}")
        if "save" in self.request.POST and (table := self._proven(form, signer)):
            source = self.create(form, table)
            messages.success(self.request, f"Added {source}. Choose what goes into HubSpot.")
            return redirect(self.url("map_fields", source.pk))
        source = self._draft(form)
        try:
            found = proving.explore(
                source=source, sign_ins=form.sign_ins, records=form.cleaned_data["records"], told=form.told
            )
        except proving.NotConnected as refusal:
            self.notices += [
                Notice("danger", "The API gave no records", str(refusal)),
                Notice("info", "What to try", refusal.advice),
            ]
            return None
        self._show(form, found)
        if found.paging is not None:
            proven = {"auth": found.auth, "records": found.records, "paging": found.paging, "ids": found.ids}
            self.context["proof"] = signer.sign_object(
                msgspec.to_builtins(proven) | {"on": source.id_property}
            )
        return None

    def _proven(self, form: SourceAddressForm, signer: signing.TimestampSigner) -> dict[str, Any] | None:
        data = form.cleaned_data
        with suppress(signing.BadSignature):
            proof = signer.unsign_object(self.request.POST.get("proof", ""), max_age=PROOF_SECONDS)
            if data["records"] == proof["records"] and data["record_id"] in ["", *proof["ids"]]:
                found = {name: proof[name] for name in ("auth", "records", "paging")}
                return form.table | found | {"record_id": data["record_id"], "id_property": proof["on"]}
        self.notices.append(
            Notice("warning", "Nothing was saved yet", "Something changed, so it was tried again.")
        )
        return None

    def _draft(self, form: SourceAddressForm) -> Source:
        """Checked like any source, but not kept."""
        with transaction.atomic():
            source = self.create(form, form.table | {"records": "@"})
            transaction.set_rollback(True)
        source.pk = None
        if source.id_property != "email":
            source.id_property = _unique_property(source.object_type, source.id_property)
        return source

    def _show(self, form: SourceAddressForm, found: Findings) -> None:
        offered = {
            "records": [(path, "The whole answer" if path == "@" else path) for path in found.lists],
            "record_id": [*((path, path) for path in found.ids), ("", "None")],
            "next": [
                *WORK_IT_OUT.items(),
                *((f"body:{path}", path) for path in found.cursors),
                *((f"header:{name}", f"The header {name}") for name in found.headers),
            ],
        }
        for name, choices in offered.items():
            form.fields[name].widget.choices = choices
        form.data["records"] = found.records  # type: ignore[index]
        if form.data.get("record_id") not in found.ids:
            form.data["record_id"] = next(iter(found.ids), "")  # type: ignore[index]
        self.context["found"] = found
        self.notices += _told(found)


def _told(found: Findings) -> Iterator[Notice]:
    yield Notice("success", "Signed in", sign_in_words(found.auth))
    yield Notice("success", f"Page one holds {found.first_page:,} records")
    if found.paging is None:
        advice = "Look up “pagination” in the API's documentation, and answer under Paging."
        yield Notice("warning", "How does this API page?", f"{found.doubt} {advice}")
    elif found.second_page is None:
        yield Notice("info", "There is one page", proposals.in_words(found.paging))
    else:
        holds = f"holds {found.second_page:,} other records" if found.second_page else "is empty"
        yield Notice("success", f"Page two {holds}", proposals.in_words(found.paging))


def _unique_property(object_type: str, typed: str) -> str:
    """By its label or its name. Raises ConfigurationError."""
    try:
        if not is_connected():
            raise ConfigurationError("id_property: Connect HubSpot first, so that this can be looked up.")
        known = properties.definitions(HubSpot(Lane.BULK, patience=2, alerts=False), object_type)
    except HubSpotError as error:
        raise ConfigurationError(f"id_property: HubSpot's properties could not be read. {error}") from error
    unique = [each for each in known.values() if each.is_unique]
    for each in unique:
        if typed in (each.name, each.label.lower()):
            return each.name
    labels = ", ".join(each.label for each in unique) or "none yet, so create one there"
    raise ConfigurationError(f"id_property: Type a property that HubSpot keeps unique. It has {labels}.")
