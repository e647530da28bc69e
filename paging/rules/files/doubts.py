"""Values that are probably slips. They are pointed out, and imported as they are."""

import re
import string
from collections.abc import Mapping
from functools import cache

from core.tables.cells import quoted

# Only long names: one letter away from a short one is usually somebody's real domain.
_PROVIDERS = "gmail.com googlemail.com hotmail.com hotmail.co.uk outlook.com yahoo.com yahoo.co.uk icloud.com"
_REAL = {"mail.com", "email.com", "ymail.com", "cloud.com"}
_MEANT_COM = ("con", "cmo", "ocm", "comm", "vom", "xom", "cpm")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


def doubt_about(email: str, texts: Mapping[str, str]) -> str:
    """`texts` are the row's values for text properties."""
    domain = email.rpartition("@")[2]
    name, _, ending = domain.rpartition(".")
    if meant := _slips().get(domain) or (f"{name}.com" if ending in _MEANT_COM else ""):
        return f"{domain} may be a typo for {meant}."
    for value in filter(_ROUNDED.fullmatch, texts.values()):
        return f"{quoted(value)} may be a long number whose last digits a spreadsheet has dropped."
    return ""


@cache
def _slips() -> dict[str, str]:
    """Each provider's domain with one letter dropped, swapped, replaced or added."""
    slips: dict[str, str] = {}
    for domain in _PROVIDERS.split():
        for place in range(len(domain)):
            head, tail = domain[:place], domain[place:]
            endings = [tail[1:], tail[1:2] + tail[0] + tail[2:]]
            endings += [letter + rest for letter in string.ascii_lowercase for rest in (tail, tail[1:])]
            slips |= {head + ending: domain for ending in endings}
    return {slip: domain for slip, domain in slips.items() if slip not in _REAL and slip != domain}
