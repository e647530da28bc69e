"""Finds companies by domain, which HubSpot does not keep unique.

Search finds the companies that others made, but shows a new one late. So those that we create also get their
domain in a unique property of ours, and writing one twice, as after a lost answer, makes no second company.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from portal import properties
from portal.client import HubSpot
from portal.crm.reading import Record, read
from portal.crm.searching import SEARCH_PAGE, search

COMPANIES = "companies"
DOMAIN = "domain"
KEY = properties.Definition("spillway_domain", "Domain when imported by Spillway", is_unique=True)

_LONGEST_QUERY = 2_600  # HubSpot takes 3,000 characters.


def read_by_domain(hubspot: HubSpot, domains: Sequence[str], names: Sequence[str]) -> dict[str, Record]:
    """By domain, in lower case and without "www.". Raises HubSpotError."""
    has_key = KEY.name in properties.definitions(hubspot, COMPANIES)
    found = read(hubspot, COMPANIES, domains, names, id_property=KEY.name) if has_key else {}
    ids: dict[str, list[str]] = defaultdict(list)
    for spellings in _spellings([domain for domain in dict.fromkeys(domains) if domain not in found]):
        for company in _search(hubspot, spellings):
            ids[company.properties[DOMAIN].lower().removeprefix("www.")].append(company.id)
    # What search shows of a company may be out of date, and it may still show one that was deleted or merged.
    current = read(hubspot, COMPANIES, [each for some in ids.values() for each in some], names)
    for domain, some in ids.items():
        if companies := {current[each].id: current[each] for each in some if each in current}:
            found[domain] = replace(next(iter(companies.values())), is_one_of_several=len(companies) > 1)
    return found


def _spellings(domains: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    for domain in domains:
        pair = [domain, f"www.{domain}"]
        if len(batch) == 100 or len(ascii(batch + pair)) > _LONGEST_QUERY:
            yield batch
            batch = []
        batch += pair
    if batch:
        yield batch


def _search(hubspot: HubSpot, domains: list[str]) -> list[Record]:
    test = {"propertyName": DOMAIN, "operator": "IN", "values": domains}
    found = page = search(hubspot, COMPANIES, [test], name=DOMAIN, after="0")
    while len(page) == SEARCH_PAGE:
        page = search(hubspot, COMPANIES, [test], name=DOMAIN, after=page[-1].id)
        found = found + page
    return found
