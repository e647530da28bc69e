import random

from console.rehearsal import promises
from console.rehearsal.promises import Result
from console.rehearsal.scenarios.base import NO_THRESHOLD, Configuration, Showpiece, Wait
from sandbox.hubspot import enrich

SENT_TWICE = 0.07
CALLS_A_SECOND = 100
CALLS_AT_ONCE = 10


class LeadBurst(Showpiece):
    name = "Enrichment"
    size = 4_200
    title = "A burst of {count:,} leads, 7% of them sent twice (the vendor's minute lasts a second)"

    def arrange(self) -> None:
        self.vendor = self.sandbox.vendor
        self.vendor.limits = [(CALLS_A_SECOND, 1)]
        self.vendor.latency = 0.05
        self.vendor.processing_time = 0.5
        self.vendor.varies_titles = True
        self.workflows = [
            self.hubspot.workflows.add(enrich("acme"), name=name + self.suffix)
            for name in ("New leads", "Demo requests")
        ]
        self.lead_ids: list[str] = []

    def configuration(self) -> Configuration:
        vendor = {
            "key": "acme",
            "preset": "async-queue",
            "base_url": self.vendor.url,
            "secret_env": "ACME_API_KEY",
            "mode": "callback",
            "limits": [f"{CALLS_A_SECOND}/1s"],
            "max_concurrency": CALLS_AT_ONCE,
            "timeout": "10s",
            "poll_interval": "30s",
            "mappings": [
                {"path": "title", "property": "jobtitle"},
                {"path": "company.name", "property": "company"},
            ],
        }
        expected = [{"id": workflow.id, "threshold": NO_THRESHOLD} for workflow in self.workflows]
        return {"vendor": [vendor], "workflow": expected}

    def feed(self, count: int) -> None:
        lead_ids = self.add_contacts(count, "lead")
        self.lead_ids += lead_ids
        self.enroll(self.workflows[0], lead_ids)
        self.enroll(self.workflows[1], random.Random(count).sample(lead_ids, round(count * SENT_TWICE)))

    def left(self) -> int:
        return len(self.lead_ids) - self._updated() + any(not each.is_finished for each in self.enrollments)

    def promises(self) -> list[Result]:
        addresses = {self.hubspot.crm.contact(lead_id)["email"] for lead_id in self.lead_ids}
        updated, count = self._updated(), len(self.lead_ids)
        return [
            *super().promises(),
            promises.paid_once([each for each in self.vendor.purchases if each.email in addresses]),
            Result(updated == count, f"{updated:,} of {count:,} contacts updated"),
        ]

    def play(self, count: int, wait: Wait) -> list[Result]:
        self.feed(count)
        wait(self, "Contacts updated")
        throttled, at_once = self.vendor.throttled, self.vendor.peak_concurrency
        return [
            *self.promises(),
            Result(not throttled, f"{throttled:,} of {len(self.vendor.requests):,} vendor calls got a 429"),
            Result(at_once <= CALLS_AT_ONCE, f"At most {at_once} calls at once (limit {CALLS_AT_ONCE})"),
        ]

    def _updated(self) -> int:
        records = self.hubspot.crm.contacts.records
        return sum(self._is_updated(records[lead_id].properties) for lead_id in self.lead_ids)

    def _is_updated(self, contact: dict[str, str]) -> bool:
        if contact.get("enrichment_status") != "complete":
            return False
        person = self.vendor.look_up(contact["email"])
        written = (contact.get("jobtitle"), contact.get("company"))
        return person is not None and written == (person.title, person.company)
