from portal.client import Api, HubSpot
from portal.crm.reading import Record

SEARCH_PAGE = 200


def search_domain(hubspot: HubSpot, domain: str, *, after: str) -> list[Record]:
    """The next contacts, by id, whose address may be at "@domain" or under it. Raises HubSpotError."""
    later = {"propertyName": "hs_object_id", "operator": "GT", "value": after}
    query = {
        "filterGroups": [
            {"filters": [{"propertyName": "email", "operator": "CONTAINS_TOKEN", "value": pattern}, later]}
            for pattern in (f"*{domain}", f"*.{domain[1:]}")
        ],
        "sorts": [{"propertyName": "hs_object_id", "direction": "ASCENDING"}],
        "properties": ["email"],
        "limit": SEARCH_PAGE,
    }
    results = hubspot.post(Api.OBJECTS.path("contacts", "search"), query).get("results") or []
    return [Record(str(each["id"]), {"email": each["properties"].get("email") or ""}) for each in results]
