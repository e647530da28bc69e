"""The kinds of HubSpot record."""

import re

from portal.crm.companies import COMPANIES, DOMAIN
from portal.object_types import CONTACT_TYPE_ID

CONTACTS = "contacts"
USUAL_MATCH = {CONTACTS: "email", COMPANIES: DOMAIN}  # For the kinds that a file can list.

_STANDARD = {
    spelling: spellings[0]
    for spellings in (
        (CONTACTS, "contact", CONTACT_TYPE_ID),
        (COMPANIES, "company", "0-2"),
        ("deals", "deal", "0-3"),
        ("tickets", "ticket", "0-5"),
    )
    for spelling in spellings
}


def object_type(text: str) -> str:
    """One spelling for each kind: a workflow says CONTACT where the API says contacts. Raises ValueError."""
    name = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9_-]{1,100}", name):
        raise ValueError("Name a kind of record, such as contacts, companies or 2-1234567.")
    return _STANDARD.get(name, name)
