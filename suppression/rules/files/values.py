"""Sort cells into the values that are counted, looked up and asked about: all dates are one value."""

import re

from core.tables.cells import BLANK, simplify

EMPTY, DATE, WITH_ADDRESS, OTHER = "(blank)", "(a date)", "(text with an address)", "(any other value)"
_REPLY = "(mail server's reply "
_MAX_LENGTH = 100

_DATE_WORDS = (
    "jan(uary?)?|feb(ruary?)?|mar(ch)?|märz|apr(il)?|ma[iy]|jun[ei]?|jul[iy]?|aug(ust)?|sep(t|tember)?"
    "|o[ck]t(ober)?|nov(ember)?|de[cz](ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
    "|[ap]m|utc|gmt|[ecmp][sd]t|ces?t|bst|at|st|nd|rd|th|t|z"
)
_DATE = re.compile(rf"(?=(\D*\d){{4}})([\d\s/.:,+()'-]++|({_DATE_WORDS})(?![a-z]))++", re.IGNORECASE)
_USUAL_DATE = re.compile(r"20\d\d-\d\d-\d\d[\d:. TZUC+-]*")  # A short cut for a million of them.
# How databases and Excel write a date that is not set.
_NO_DATE = re.compile(r"[0\W]+|(0001-01-01|1970-01-01|1899-12-3\d|1900-01-0[01]|0?[01]\D0?[01]\D1900)(\D.*)?")
_NOTHING = re.compile(r"""[\s\[\]{}"'\u2013\u2014-]*""")
_CODES = re.compile(r"(?:smtp; ?)?(?:([45]\d\d)(?![\d/:.])[ #-]*)?([45]\.[0-7]\.\d{1,3}\b)?", re.IGNORECASE)
_BLAMES_SENDER = re.compile(
    r"spam|block|listed|blacklist|reputation|policy|denied|banned|rbl|spf|dmarc|quota|full"
)
_SEPARATOR = re.compile(r"[,;|]")


def squash(text: str) -> str:
    """The form in which HardBounce, hard-bounce and "Hard bounce" are the same."""
    return simplify(text).replace(" ", "")


def value_of(cell: str, *, replies: bool = False) -> str:
    """`replies`: the column may hold what a mail server answered, which is sorted by its code."""
    if _USUAL_DATE.fullmatch(cell):
        return DATE
    if replies and (codes := _CODES.match(cell)) and (code := codes[2] or codes[1]):
        # A bare 550 also answers a blocked sender. Its words can raise a question, though not settle one.
        is_doubtful = not codes[2] and code[0] == "5" and _BLAMES_SENDER.search(cell.lower())
        return reply(f"{code}, perhaps a block" if is_doubtful else code)
    if len(cell) <= _MAX_LENGTH and _DATE.fullmatch(cell):
        return EMPTY if _NO_DATE.fullmatch(cell) else DATE
    if "@" in cell:
        return WITH_ADDRESS  # Values are stored, and must name nobody.
    if not (words := simplify(cell[:_MAX_LENGTH])):
        return EMPTY if _NOTHING.fullmatch(cell) else cell[:_MAX_LENGTH].replace("\0", " ")
    if words in BLANK:
        return EMPTY
    return ",".join(filter(None, map(squash, _SEPARATOR.split(cell[:_MAX_LENGTH]))))


def reply(code: str) -> str:
    return f"{_REPLY}{code})"


def reply_code(value: str) -> str:
    return value.removeprefix(_REPLY).removesuffix(")") if value.startswith(_REPLY) else ""


def is_kind(value: str) -> bool:
    """Whether it stands for many different cells."""
    return value.startswith("(")
