"""From whatever an operator pasted to the person it names."""

import re
from urllib.parse import urlsplit

from core.text.emails import is_domain, normalize_email, parse_addresses
from portal.client import HubSpot, Lane
from portal.contacts import CONTACT_TYPE_ID, Person
from portal.crm.reading import read

_NAMES = ("email", "hs_additional_emails", "hs_merged_object_ids")
_RECORD_PATH = re.compile(r"/contacts/(?P<portal>\d+)/(?:contact|record/(?P<type>[\d-]+))/(?P<id>\d+)")
_GROUPED_ID = re.compile(r"#?[0-9][0-9,\s]*")


def parse(text: str, *, portal_id: str = "") -> Person:
    """Raises ValueError with a message for the operator."""
    text = normalize_email(text)
    if _GROUPED_ID.fullmatch(text):
        return Person(contact_ids=frozenset({re.sub(r"\D", "", text)}))
    if record := _RECORD_PATH.search(text):
        if record["type"] not in (None, CONTACT_TYPE_ID):
            raise ValueError("That is the address of a company, deal or other record. Paste a contact's.")
        if portal_id and record["portal"] != portal_id:
            raise ValueError(f"That contact is in HubSpot account {record['portal']}, not in {portal_id}.")
        return Person(contact_ids=frozenset({record["id"]}))
    if text.startswith("mailto:"):
        text = urlsplit(text).path
    if len(addresses := parse_addresses(text)) == 1 and not is_domain(addresses[0]):
        return Person(emails=frozenset(addresses))
    raise ValueError("Enter a whole email address, a HubSpot record id, or the link to a contact's record.")


def ask_hubspot(*, person: Person, timeout: float) -> Person | None:
    """With every id and address on their HubSpot record, or None if there is none. Raises HubSpotError."""
    hubspot = HubSpot(Lane.COMPLETIONS, patience=timeout / 4, timeout=timeout, alerts=False)
    # By both, because the record may have another address by now, or the address another record.
    records = [
        *read(hubspot, "contacts", person.contact_ids, _NAMES).values(),
        *read(hubspot, "contacts", person.emails, _NAMES, id_property="email").values(),
    ]
    for record in records:
        email, other_emails, merged_ids = (record.properties.get(name, "") for name in _NAMES)
        person = person.also(
            contact_ids=[record.id, *merged_ids.split(";")],
            emails=map(normalize_email, [email, *other_emails.split(";")]),
        )
    return person if records else None
