"""HubSpot's ids for its standard kinds of record."""

CONTACT_TYPE_ID = "0-1"
NAMES_BY_ID = {CONTACT_TYPE_ID: "contacts", "0-2": "companies", "0-3": "deals", "0-5": "tickets"}
