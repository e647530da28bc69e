"""Raising an alert only stores it. Delivery is a separate step, so a slow Slack delays nothing."""

from django.utils import timezone

from core.db import bulk
from core.models import Alert
from core.secrets import own_secrets, redact
from core.work.wake import wake

MAX_TITLE = 250
MAX_DETAIL = 2000


def raise_alert(*, cause: str, title: str, detail: str = "", link: str = "") -> bool:
    """Alert once per cause, until `clear_alert`. Returns whether this call raised it.

    `title` and `detail` are plain text. `link` is a console path or a full URL.
    """
    now = timezone.now()
    alert = {
        "cause": cause,
        "title": " ".join(title.split())[:MAX_TITLE],
        "detail": redact(detail, own_secrets())[:MAX_DETAIL],
        "link": link,
        "raised_at": now,
        "due_at": now,
    }
    is_new = bool(bulk.insert(Alert, [alert], ignore_conflicts=True, returning=["id"]))
    if is_new:
        wake("core.deliver_alerts")
    return is_new


def clear_alert(*, cause: str) -> None:
    """The trouble is over: if it comes back, it alerts again."""
    Alert.objects.filter(cause=cause, cleared_at=None).update(cleared_at=timezone.now())
