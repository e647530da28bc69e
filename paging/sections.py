from django.core.exceptions import ValidationError
from django.utils import timezone

from core.configuration.sections import CONNECTION_FIELDS, ConfigurationError, ConnectionSection
from paging.forms import SourceForm, check_match_is_mapped
from paging.models import Source
from paging.services.schedules import sync_schedule

REQUEST_FIELDS = (
    "request",
    "records",
    "record_id",
    "keep",
    "gives_way",
    "paging",
    "max_pages",
    "since_format",
    "lookback",
    "initial_since",
)


def _after_save(source: Source) -> None:
    try:
        check_match_is_mapped(source.id_property, source.mapped_properties)
    except ValidationError as error:
        raise ConfigurationError(f"mappings: {error.message}") from error
    sync_schedule(source=source, now=timezone.now())


SOURCES = ConnectionSection(
    name="source",
    model=Source,
    form=SourceForm,
    fields=(
        *CONNECTION_FIELDS,
        "schedule",
        "variables",
        *REQUEST_FIELDS,
        "object_type",
        "id_property",
        "associate",
    ),
    after_save=_after_save,
)
SECTIONS = [SOURCES]
