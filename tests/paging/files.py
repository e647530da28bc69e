"""Files of contacts and companies, taken through the steps that an operator takes."""

import io

from django.utils import timezone

from paging.models import FileImport
from paging.sections import FILE_SOURCES
from paging.services.files import importing, reading, states
from tests.harness.sandbox import run_task
from tests.paging.conftest import finish

FILES = "/admin/paging/fileimport/"


def remember(headings, *, key="leads", object_type="contacts", id_property="email", overwrite=True):
    """`headings` are heading: property, or None for a column that is not mapped."""
    mappings = [
        {"path": f'"{heading}"', "property": name, "overwrite": overwrite}
        for heading, name in headings.items()
        if name
    ]
    kind = {"object_type": object_type, "id_property": id_property}
    FILE_SOURCES.apply({"key": key, "headings": list(headings), "mappings": mappings, **kind})


def upload(content, object_type="contacts"):
    content = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return prepared(reading.upload(name="leads.csv", content=content, object_type=object_type, by="operator"))


def prepared(file):
    for _ in range(20):
        run_task(states.TASK)
        if (file := FileImport.objects.get(pk=file.pk)).state not in file.BUSY:
            return file
    raise AssertionError(f"It is still {file.state}. {file.problem}")


def go_ahead(file):
    return importing.confirm(file=file, now=timezone.now())


def imported(content, object_type="contacts"):
    return finish(go_ahead(upload(content, object_type)))
