from collections.abc import Mapping, Sequence
from typing import Any

from portal.client import Api, HubSpot
from portal.crm.reading import Record

SEARCH_PAGE = 200


def search_domain(hubspot: HubSpot, domain: str, *, after: str) -> list[Record]:
    """The next contacts, by id, whose address may be at "@domain" or under it. Raises HubSpotError."""
    patterns = (f"*{domain}", f"*.{domain[1:]}")
    tests = [{"propertyName": "email", "operator": "CONTAINS_TOKEN", "value": each} for each in patterns]
    return search(hubspot, "contacts", tests, name="email", after=after)


def search(
    hubspot: HubSpot, object_type: str, tests: Sequence[Mapping[str, Any]], *, name: str, after: str
) -> list[Record]:
    """The next records, by id, that pass any of the tests, with one property. Raises HubSpotError."""
    later = {"propertyName": "hs_object_id", "operator": "GT", "value": after}
    query = {
        "filterGroups": [{"filters": [test, later]} for test in tests],
        "sorts": [{"propertyName": "hs_object_id", "direction": "ASCENDING"}],
        "properties": [name],
        "limit": SEARCH_PAGE,
    }
    results = hubspot.post(Api.OBJECTS.path(object_type, "search"), query).get("results") or []
    return [Record(str(each["id"]), {name: each["properties"].get(name) or ""}) for each in results]
