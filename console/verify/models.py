from collections import Counter
from secrets import token_hex

from django.contrib.postgres.fields import ArrayField
from django.db import models

from core.reports import Level
from portal import trial_flows

# Reserved for examples: it accepts no mail.
DOMAIN = "@example.com"


def new_token() -> str:
    return token_hex(6)


class Thing(models.TextChoices):
    """What a test creates in HubSpot, in the order of deleting: a list that is in use cannot go."""

    WORKFLOW = "workflow"
    LIST = "list"
    CONTACTS = "contacts"


class SelfTest(models.Model):
    """One test of the account. Whatever it creates has `token` in its name, and can be found by that."""

    class State(models.TextChoices):
        TESTING = "testing"
        CLEANING = "cleaning"
        DONE = "done"

    token = models.TextField(unique=True, default=new_token)
    state = models.TextField(choices=State, default=State.TESTING)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)  # Of the checks. Cleaning up follows.
    is_stopped = models.BooleanField(default=False)
    credential = models.TextField()  # A keyed hash of the HubSpot token that it began with.
    notes = models.JSONField(default=dict)  # What its checks have done and seen.
    things = ArrayField(models.TextField(choices=Thing), default=list)  # Those that may exist.
    creating_at = models.DateTimeField(null=True)  # Of a request to create one that has had no answer.
    cleaning_problem = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        verbose_name = "test of the account"
        constraints = [
            models.UniqueConstraint(
                fields=["state"], condition=models.Q(state="testing"), name="one_self_test"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """Of its workflow and its list."""
        return trial_flows.name_for(self.token)

    @property
    def email(self) -> str:
        return f"spillway-self-test-{self.token}{DOMAIN}"

    @property
    def second_email(self) -> str:
        return f"spillway-self-test-{self.token}-2{DOMAIN}"

    @property
    def leftovers(self) -> str:
        names = {
            Thing.WORKFLOW: f"each workflow whose name begins “{self.name}”",
            Thing.LIST: f"the list “{self.name}”",
            Thing.CONTACTS: f"the contacts {self.email} and {self.second_email}",
        }
        return "; ".join(name for thing, name in names.items() if thing in self.things)

    @property
    def contradictions(self) -> list["Line"]:
        return [line for line in self.lines.all() if line.verdict == Verdict.CONTRADICTED]

    @property
    def manual_steps(self) -> list["Line"]:
        return [line for line in self.lines.all() if line.manual_url]

    @property
    def proves_gates(self) -> bool:
        return all(line.verdict == Verdict.CONFIRMED for line in self.lines.all() if line.is_vital)

    @property
    def level(self) -> Level:
        if any(line.is_vital for line in self.contradictions):
            return "danger"
        if self.state == self.State.TESTING:
            return "info"
        return "success" if self.proves_gates else "warning"

    @property
    def headline(self) -> str:
        if self.state == self.State.TESTING:
            if self.is_stopped:
                return "The test is stopping"
            return "The test waits for you" if self.manual_steps else "The test is running"
        if self.level == "danger":
            return "Gates are unsafe on this account"
        return "Gates work on this account" if self.proves_gates else "Gates were not fully tested"

    @property
    def summary(self) -> str:
        counts = Counter(line.verdict for line in self.lines.all())
        return ", ".join(f"{counts[each]} {each.label.lower()}" for each in Verdict if counts[each])


class Verdict(models.TextChoices):
    CONTRADICTED = "contradicted"
    CONFIRMED = "confirmed"
    NOT_TESTED = "not_tested", "Not tested"


class Line(models.Model):
    """One check of one test, in the words that it had then."""

    test = models.ForeignKey(SelfTest, models.CASCADE, related_name="lines", db_index=False)
    key = models.TextField()
    section = models.TextField()
    claim = models.TextField()
    is_vital = models.BooleanField()
    verdict = models.TextField(choices=Verdict, blank=True)  # Blank until it ends.
    detail = models.TextField(blank=True)  # Until then, what it waits for.
    advice = models.TextField(blank=True)

    manual_url = models.TextField(blank=True)  # Where a person must do what `detail` says.
    waited = models.JSONField(default=dict)  # Seconds, by what for.
    tried_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["test", "key"], name="one_line_per_check")]

    def __str__(self) -> str:
        return self.claim

    @property
    def level(self) -> Level:
        if self.verdict == Verdict.CONTRADICTED:
            return "danger" if self.is_vital else "warning"
        return "success" if self.verdict == Verdict.CONFIRMED else "info"


class ReceivedCall(models.Model):
    """A signed call from the test's workflow, about the test's contact."""

    test = models.ForeignKey(SelfTest, models.CASCADE, related_name="calls")
    step = models.TextField()
    received_at = models.DateTimeField()
    callback_id = models.TextField()
    workflow_id = models.TextField()
    has_v3_signature = models.BooleanField()
    has_email = models.BooleanField()

    class Meta:
        default_permissions = ()
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.step
