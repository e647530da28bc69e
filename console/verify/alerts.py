from datetime import datetime, timedelta

from django.urls import reverse

from console.verify import selectors
from console.verify.models import SelfTest
from core.alerts.kinds import Message, condition

CLEANING_MAY_TAKE = timedelta(minutes=10)


@condition("verify.unsafe", level="danger")
def gates_unsafe(now: datetime) -> dict[str, Message]:
    return {
        line.key: Message(
            f"Gates are unsafe on this account. Contradicted: {line.claim}",
            f"{line.detail}\n{line.advice}",
            reverse("console:self_test"),
        )
        for line in selectors.unsafe_lines()
    }


@condition("verify.leftovers")
def leftovers(now: datetime) -> dict[int, Message]:
    overdue = SelfTest.objects.filter(state=SelfTest.State.CLEANING, finished_at__lt=now - CLEANING_MAY_TAKE)
    return {
        test.pk: Message(
            "Spillway cannot clean up after testing the account",
            f"It keeps trying. You can delete these by hand: {test.leftovers}.\n{test.cleaning_problem}",
            reverse("console:self_test"),
        )
        for test in overdue.exclude(cleaning_problem="")
    }
