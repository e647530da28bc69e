"""What the headings and values of status columns mean."""

import re
from collections.abc import Callable
from functools import partial

from throttling.suppression.rules import Reason

# Findings beside the reasons themselves.
FLAGGED = "flagged"  # Suppress, for the reason given with the import.
SOFT_BOUNCE = "soft_bounce"  # Takes back a bounce that another column flags.
CLEAR = ""

# Turns a cell's simplified text into a finding, or None if it cannot tell.
CellReader = Callable[[str], str | None]

# Excel writes TRUE and FALSE in its user's language.
_YES = {
    "true",
    "yes",
    "y",
    "wahr",
    "vrai",
    "verdadero",
    "verdadeiro",
    "vero",
    "waar",
    "ja",
    "oui",
    "si",
    "sí",
}
_NO = {"false", "no", "n", "falsch", "faux", "falso", "onwaar", "nein", "non", "nee"}
_TICKED = _YES | {"1", "t", "x", "on", "checked", "✓", "✔"}
_UNTICKED = _NO | {"0", "0 0", "0 00", "f", "off", "unchecked"}
_BLANK = {"", "n a", "na", "none", "null", "nan", "no value"}
_MAILABLE = re.compile(
    r"(re)?subscribed|active|opt(ed)? ?in|ok|valid|sent|delivered|open(ed)?|click(ed)?|pending|not .*"
)
_SOFT = re.compile(
    r".*\bsoft.*|temporary problem|throttled|timeout|greylisting|(ip|domain) reputation|dns failure"
    r"|isp misconfiguration|uncategorized"
)
_REASON_WORDS = {
    Reason.SPAM_COMPLAINT: re.compile(r"spam|complain"),
    Reason.UNSUBSCRIBED: re.compile(r"unsub|opt(ed)? ?out|do ?not ?(e ?mail|contact)"),
    Reason.HARD_BOUNCE: re.compile(r"bounce|cleaned|quarantined|bad address|invalid email"),
}
_STATUS_HEADING = re.compile(r"((e ?mail|subscription|subscriber|email marketing) ?)?status")
# Headings that mention a reason without flagging anyone: links, scores, and counts that include soft bounces.
_NOT_A_FLAG = re.compile(r"link|url|score|rate|soft|emails bounced|^hs email bounce$|unsub.* reason")
_HUBSPOTS_VERDICT = re.compile(r"hard|portal|global")
_PUNCTUATION = re.compile(r"[^\w✓✔]+|_+")


def simplify(text: str) -> str:
    """Drop the case, spacing and punctuation by which headings and values vary."""
    return " ".join(_PUNCTUATION.sub(" ", text).casefold().split())


def reason_named(text: str) -> Reason | None:
    return next((reason for reason, words in _REASON_WORDS.items() if words.search(text)), None)


def reader_for_heading(heading: str) -> CellReader | None:
    """How to read the column under a simplified heading, if that makes it a status column."""
    if _STATUS_HEADING.fullmatch(heading):
        return read_status
    if heading == "not sent reason":
        return lambda value: reason_named(value) or CLEAR
    if heading == "subscribed":
        return _read_subscribed
    if heading in ("suppressed", "suppress"):
        return partial(read_flag, FLAGGED)
    reason = reason_named(heading)
    if reason is None or _NOT_A_FLAG.search(heading):
        return None
    if reason is Reason.HARD_BOUNCE:
        return partial(_read_bounce, bool(_HUBSPOTS_VERDICT.search(heading)))
    return partial(read_flag, reason)


def read_flag(finding: str, value: str) -> str | None:
    """A column about one reason, holding yes or no, or the date on which it happened."""
    if value in _BLANK or value in _UNTICKED or _MAILABLE.fullmatch(value):
        return CLEAR
    if value in _TICKED or reason_named(value) or any(character.isdigit() for character in value):
        return finding
    return None


def read_status(value: str) -> str | None:
    """A column that names each row's state, such as subscribed, unsubscribed or cleaned."""
    if value in _BLANK or _MAILABLE.fullmatch(value) or _SOFT.fullmatch(value):
        return CLEAR
    return FLAGGED if value in ("suppressed", "blocked") else reason_named(value)


def _read_subscribed(value: str) -> str | None:
    if value in _UNTICKED:
        return Reason.UNSUBSCRIBED
    return CLEAR if value in _TICKED else read_status(value)


def _read_bounce(always_hard: bool, value: str) -> str:
    if not always_hard and _SOFT.fullmatch(value):
        return SOFT_BOUNCE
    # HubSpot writes the bounce's category where other columns say TRUE.
    return CLEAR if read_flag(Reason.HARD_BOUNCE, value) == CLEAR else Reason.HARD_BOUNCE


def are_yes_and_no(values: set[str]) -> bool:
    """Whether a column's simplified values are all yes or no."""
    return bool(values - _BLANK) and (values - _BLANK <= _YES | _NO or values - _BLANK == {"0", "1"})


def are_statuses(values: set[str]) -> bool:
    """Whether a column's simplified values set subscribed people apart from others, whatever its heading."""
    filled = values - _BLANK
    return any(_MAILABLE.fullmatch(value) for value in filled) and any(
        len(value.split()) <= 2 and reason_named(value) for value in filled
    )
