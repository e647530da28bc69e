from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from console import erasure, lookup, people
from console.views.pages import page
from core.admin import Preview, ReasonRequiredForm
from core.configuration.validation import as_validation_error
from portal import contacts
from portal.client import HubSpotError, is_connected
from portal.contacts import CONTACT_TYPE_ID, Person
from portal.models import Account
from suppression.rules.reasons import SuppressionReason
from suppression.selectors.recipients import Recipient, suppressed_reasons
from throttling.people import verdict

TITLE = "Contact lookup"


class LookupForm(forms.Form):
    q = forms.CharField(max_length=2000)
    hubspot_timeout = 1.5  # What Spillway has is most of the answer, and someone is waiting for it.
    is_erased = is_unknown_to_hubspot = False
    hubspot_problem = ""

    def clean_q(self) -> Person:
        with as_validation_error():
            person = lookup.parse(self.cleaned_data["q"], portal_id=Account.load().portal_id)
        self.is_erased = bool(contacts.erased(person.contact_ids | person.emails))
        person = people.identify(person=person)
        if self.knows_enough(person) or self.is_erased or not is_connected():
            return person
        try:
            found = lookup.ask_hubspot(person=person, timeout=self.hubspot_timeout)
        except HubSpotError as error:
            self.hubspot_problem = str(error)
            return person
        self.is_unknown_to_hubspot = found is None
        return people.identify(person=found) if found else person

    def knows_enough(self, person: Person) -> bool:
        """Suppression goes by address and jobs by id, so a timeline needs one of each."""
        return bool(person.contact_ids and person.emails)


class ErasureSearch(LookupForm):
    hubspot_timeout = 10

    def knows_enough(self, person: Person) -> bool:
        return False  # A second address that only HubSpot can link must go too.


def look_up(request: HttpRequest) -> HttpResponse:
    form = LookupForm(request.GET if request.GET.get("q", "").strip() else None)
    found = _describe(form.cleaned_data["q"]) if form.is_valid() and not form.is_erased else {}
    return page(request, "console/lookup.html", TITLE, form=form, **found)


def erase(request: HttpRequest) -> HttpResponse:
    back = f"{reverse('console:lookup')}?{urlencode({'q': request.GET.get('q', '')})}"
    search = ErasureSearch(request.GET)
    if not search.is_valid():
        return redirect(back)
    # What the page listed goes too, even if HubSpot does not answer this time.
    ids, emails = (filter(str.isprintable, request.POST.getlist(name)) for name in ("contact_id", "email"))
    person = search.cleaned_data["q"].also(contact_ids=ids, emails=emails)
    form = ReasonRequiredForm(request.POST or None)
    if form.is_valid():
        erasure.erase(person=person, reason=form.cleaned_data["reason"], now=timezone.now())
        messages.success(request, "Erased from Spillway. Their record in HubSpot was not changed.")
        return redirect("console:lookup")
    operation = {
        "label": "Erase for good",
        "explain": "Removes this person from every table and from the audit log, and ends their holds and "
        "jobs. No gate will ever let them through, and no import or vendor can bring them back. "
        "This cannot be undone. It does not delete their record in HubSpot.",
        "danger": True,
        "back": back,
    }
    listed = [("email", email) for email in sorted(person.emails)]
    listed += [("contact_id", contact_id) for contact_id in sorted(person.contact_ids)]
    rows = [("Email" if name == "email" else "HubSpot id", value) for name, value in listed]
    warning = "HubSpot could not be asked for their other addresses. " if search.hubspot_problem else ""
    preview = Preview(f"{warning}Everything stored under these will be erased:", ("Kind", "Value"), rows)
    context = {"operation": operation, "preview": preview, "form": form, "posted_back": listed}
    return page(request, "core/operation.html", "Erase this person", **context)


def _describe(person: Person) -> dict[str, Any]:
    account, merged = Account.load(), contacts.current_ids(person.contact_ids)
    records = f"https://{account.ui_domain}/contacts/{account.portal_id}/record/{CONTACT_TYPE_ID}"
    now = timezone.now()
    current_ids = sorted(person.contact_ids - set(merged))
    recipients = [Recipient(next(iter(current_ids), ""), email, {}) for email in person.emails]
    reasons = suppressed_reasons(recipients=recipients, now=now)
    return {
        "verdict": verdict(person=person, now=now),
        "suppressed": [reason.label for reason in SuppressionReason if reason in reasons],
        "timeline": people.timeline(person=person),
        "emails": sorted(person.emails),
        "contact_ids": current_ids,
        "merged_ids": sorted(merged),
        "records_url": records if account.portal_id else "",
    }
