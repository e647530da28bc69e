"""What the headings and values of status columns mean."""

import re
from collections.abc import Callable
from functools import partial

from core.tables.cells import BLANK, TICKED, UNTICKED
from core.text.emails import UNDECODABLE
from suppression.rules.reasons import SuppressionReason

# Findings beside the reasons themselves.
FLAGGED = "flagged"  # Suppress, for the reason given with the import.
SOFT_BOUNCE = "soft_bounce"  # Takes back a bounce that another column flags.
CLEAR = ""

# Turns a cell's simplified text into a finding, or None if it cannot tell.
CellReader = Callable[[str], str | None]

_MAILABLE = re.compile(
    r"(re|non ?|not |never )?subscribed|active|opt(ed)? ?in|ok|valid|(not )?sent|delivered|open(ed)?"
    r"|click(ed)?|pending|transactional|not specified|aktiv|angemeldet|actif|abonné|activo|actief"
    r"|(not?|non|never) (unsub|opt(ed)? ?out|bounce|complain|spam|suppress).*"
)
_SOFT = re.compile(
    r".*\bsoft.*|transient|temporary( problem)?|throttled|timeout|greylisting|(ip|domain) reputation"
    r"|dns failure|isp misconfiguration|uncategorized"
)
_REASON_WORDS = {
    SuppressionReason.SPAM_COMPLAINT: re.compile(r"spam|complain"),
    SuppressionReason.UNSUBSCRIBED: re.compile(
        r"unsub|opt(ed)? ?out|do ?not ?(e ?mail|contact)"
        r"|abgemeldet|afgemeld|uitgeschreven|\bd.s(abonn|inscri)|disiscritt|de baja|descadastrad"
    ),
    SuppressionReason.HARD_BOUNCE: re.compile(
        r"bounce|cleaned|clean time|quarantined|bad address|invalid email"
    ),
}
_STATUS_HEADING = re.compile(r"((e ?mail|subscription|subscriber|email marketing) ?)?status")
# Headings that mention a reason without flagging anyone: details, denials, and counts with soft bounces.
_NOT_A_FLAG = re.compile(
    r"link|url|score|rate|soft|unsub.* (reason|campaign)|^(not?|non|never) |emails bounced|^hs email bounce$"
)
_HUBSPOTS_VERDICT = re.compile(r"hard|portal|global")
_BOUNCE_CATEGORY = re.compile(r"reason|type|category|code")


def reason_named(text: str) -> SuppressionReason | None:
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
    if reason is SuppressionReason.HARD_BOUNCE:
        return partial(_read_bounce, heading)
    return partial(read_flag, reason)


def read_flag(finding: str, value: str) -> str | None:
    """A column about one reason, holding yes or no, or the date on which it happened."""
    if value in BLANK or UNTICKED.fullmatch(value) or _MAILABLE.fullmatch(value):
        return CLEAR
    if TICKED.fullmatch(value) or reason_named(value) or any(character.isdigit() for character in value):
        return finding
    return None


def read_status(value: str) -> str | None:
    """A column that names each row's state, such as subscribed, unsubscribed or cleaned."""
    if value in BLANK or _MAILABLE.fullmatch(value) or _SOFT.fullmatch(value):
        return CLEAR
    return FLAGGED if value in ("suppressed", "blocked") else reason_named(value)


def _read_subscribed(value: str) -> str | None:
    if UNTICKED.fullmatch(value):
        return SuppressionReason.UNSUBSCRIBED
    return CLEAR if TICKED.fullmatch(value) else read_status(value)


def _read_bounce(heading: str, value: str) -> str | None:
    is_verdict = _HUBSPOTS_VERDICT.search(heading)
    if not is_verdict and _SOFT.fullmatch(value):
        return SOFT_BOUNCE
    finding = read_flag(SuppressionReason.HARD_BOUNCE, value)
    # These columns hold the bounce's category where others say TRUE.
    takes_categories = is_verdict or _BOUNCE_CATEGORY.search(heading)
    if finding is None and (value == "hard" or (takes_categories and UNDECODABLE not in value)):
        return SuppressionReason.HARD_BOUNCE
    return finding


def are_statuses(values: set[str]) -> bool:
    """Whether a column's simplified values set subscribed people apart from others, whatever its heading."""
    filled = values - BLANK
    return any(_MAILABLE.fullmatch(value) for value in filled) and any(
        len(value.split()) <= 2 and reason_named(value) for value in filled
    )
