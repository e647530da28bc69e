import io
import time

import pytest
from django.core.management import call_command
from django.utils import timezone

from suppression.selectors.recipients import Recipient, suppressed_reasons

SYNC, READ_SENDS = "suppression.sync", "throttling.read_sends"


def days_ago(days):
    return time.time() - days * 86_400


@pytest.fixture
def why(db):
    """`why(address)` is the reason that a gate is given for not mailing it."""

    def reason(email, *, contact_id="", after=None, **properties):
        now = timezone.now() + after if after else timezone.now()
        return suppressed_reasons(recipients=[Recipient(contact_id, email, properties)], now=now)[0]

    return reason


@pytest.fixture
def suppress(db, tmp_path):
    """Runs `spillway suppress` on a file with this content. Returns what it printed."""

    def run(content, *arguments):
        path, output = tmp_path / "list.csv", io.StringIO()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        call_command("suppress", path, *arguments, stdout=output, stderr=output)
        return output.getvalue()

    return run
