from datetime import timedelta
from functools import cached_property
from uuid import UUID

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from core.configuration.fields import SpanField, StructField
from core.configuration.sections import MAPPING_FIELDS
from core.connections.paths import MAX_PATH_LENGTH, validate_path
from core.connections.request_templates import RequestTemplate, placeholders
from core.models import Connection, FieldMapping
from paging.rules.digests import digest
from paging.rules.objects import CONTACTS
from paging.rules.styles import Paging
from paging.rules.variables import SINCE, names_in
from portal.crm.companies import COMPANIES, DOMAIN

READS_AN_API = models.Q(headings=[])


class Source(Connection):
    """A paged API, or the files that have certain headings, and where the records go in HubSpot."""

    class SinceFormat(models.TextChoices):
        ISO = "iso", "2027-01-31T09:00:00Z"
        ISO_MS = "iso_ms", "2027-01-31T09:00:00.000Z"
        EPOCH = "epoch", "Seconds since 1970"
        EPOCH_MS = "epoch_ms", "Milliseconds since 1970"

    variables = StructField(schema=dict[str, str], default=dict, blank=True)
    request = StructField(
        schema=RequestTemplate,
        default=dict,
        blank=True,
        help_text='Such as {"path": "/events/{{event_id}}/people", "query": {"since": "{{since}}"}}',
    )
    records = models.CharField(
        "records path",
        max_length=MAX_PATH_LENGTH,
        validators=[validate_path],
        help_text="Where an answer holds its list of records. Type @ if the answer is the list.",
    )
    record_id = models.CharField(
        "record id path", max_length=MAX_PATH_LENGTH, default="id", blank=True, validators=[validate_path]
    )
    keep = models.CharField(
        "keep only",
        max_length=MAX_PATH_LENGTH,
        blank=True,
        validators=[validate_path],
        help_text="A condition such as status == 'approved'. Other records are skipped, but one that was "
        "imported before is updated, so that HubSpot learns of a cancellation.",
    )
    gives_way = models.CharField(
        "gives way when",
        max_length=MAX_PATH_LENGTH,
        blank=True,
        validators=[validate_path],
        help_text="A condition such as is_guest. Such a record is skipped if another has its address or key.",
    )
    paging = StructField(
        schema=Paging,
        default=dict,
        blank=True,
        help_text='Such as {"style": "token", "next": "next_cursor", "param": "cursor"}',
    )
    max_pages = models.PositiveIntegerField(
        "most pages", default=100_000, validators=[MinValueValidator(1), MaxValueValidator(10_000_000)]
    )
    since_format = models.CharField(max_length=10, choices=SinceFormat, default=SinceFormat.ISO)
    lookback = SpanField(
        default=timedelta(minutes=5),
        most=timedelta(days=365),
        help_text="Each run also asks for this much before the last one, for changes that show up late.",
    )
    initial_since = models.DateTimeField(
        "ignore changes before", null=True, blank=True, help_text="Blank reads everything the first time."
    )
    object_type = models.CharField(
        "kind of record",
        max_length=100,
        default=CONTACTS,
        help_text="contacts, companies, deals, or a custom object's type id such as 2-1234567.",
    )
    id_property = models.CharField(
        "match on",
        max_length=100,
        default="email",
        help_text="email for contacts, or a property that HubSpot keeps unique. Map a field to it below.",
    )
    associate = models.BooleanField(
        "associate with the calling record",
        default=True,
        help_text="When a workflow on an event, say, runs this import, its rows are associated with it.",
    )
    schedule = models.CharField(
        max_length=100,
        blank=True,
        help_text="Such as daily at 06:00, weekdays at 6am, every 15 minutes, or cron. Blank for none.",
    )
    headings = StructField(schema=list[str], default=list, blank=True)
    next_run_at = models.DateTimeField("next run", null=True, editable=False)
    periodic_task = models.OneToOneField(
        "django_celery_beat.PeriodicTask", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    class Meta:
        ordering = ["key"]

    @property
    def is_file(self) -> bool:
        """Then it has no use for the settings of a connection, a request or a schedule."""
        return bool(self.headings)

    @property
    def matches_on_domain(self) -> bool:
        return self.is_file and (self.object_type, self.id_property) == (COMPANIES, DOMAIN)

    @cached_property
    def mapping_list(self) -> list["SourceMapping"]:
        """Read once, so that threads without a database connection can use it afterwards."""
        return list(self.mappings.all())

    @cached_property
    def blanks_only(self) -> set[str]:
        """The properties that are filled but never overwritten."""
        return {mapping.property for mapping in self.mapping_list if not mapping.overwrite} - {
            self.id_property
        }

    @property
    def fill_only_statuses(self) -> set[str]:
        """Of `blanks_only`, those that can show whether a record is kept."""
        return self.blanks_only & {
            each.property
            for each in self.mapping_list
            if self.keep and (each.path in self.keep or "status" in each.path.lower())
        }

    @property
    def identity_path(self) -> str:
        """Finds whatever a record has of an id and a key."""
        keys = [mapping.path for mapping in self.mapping_list if mapping.property == self.id_property]
        return f"[{', '.join(filter(None, [self.record_id, *keys])) or '@'}][?@]"

    @property
    def mapped_properties(self) -> list[str]:
        return list(dict.fromkeys(mapping.property for mapping in self.mapping_list))

    @property
    def variable_names(self) -> set[str]:
        return names_in(request=self.request, headers=self.headers, auth=self.auth)

    @property
    def is_incremental(self) -> bool:
        return SINCE in placeholders(self.request, self.headers)

    @property
    def signature(self) -> UUID:
        """Changes with whatever decides which rows are read and what is written for them."""
        asked = [self.base_url, self.request, self.headers, self.since_format, self.initial_since]
        listing = [self.paging, self.records, self.keep]
        names = [name for name in MAPPING_FIELDS if name != "time_unit"]
        mappings = [[getattr(mapping, name) for name in names] for mapping in self.mapping_list]
        # These count only when set, so that stored watermarks hold.
        optional = [
            self.gives_way,
            {each.path: each.time_unit for each in self.mapping_list if each.time_unit},
        ]
        return digest(asked, listing, self.record_id, self.id_property, mappings, *filter(None, optional))


class SourceMapping(FieldMapping):
    source = models.ForeignKey(Source, models.CASCADE, related_name="mappings")
