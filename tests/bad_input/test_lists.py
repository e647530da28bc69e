import csv
import io
import zipfile

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from core.tables.reading import UnreadableFile
from suppression.models import SuppressionEntry
from suppression.rules.files.layout import Options
from suppression.services import imports
from tests.bad_input.poison import VALUES, damaged
from tests.suppression.files import ADA, BEN, CONTACTS, archive, workbook

WORKBOOK = workbook(Contacts=[row.split(",") for row in CONTACTS.splitlines()])
FILES = {
    "csv": CONTACTS.encode(),
    "utf-16": CONTACTS.encode("utf-16"),
    "xlsx": WORKBOOK,
    "zip": archive({"contacts.csv": CONTACTS}),
}
with zipfile.ZipFile(io.BytesIO(WORKBOOK)) as parts:
    PARTS = {name: parts.read(name) for name in parts.namelist()}


@transaction.atomic
def imported(content):
    """The addresses that the file suppresses, or None if it is refused, as it must then be, by name."""
    now = timezone.now()
    try:
        file = imports.read_now(name="list", file=io.BytesIO(content), options=Options(), by="", now=now)
        if file.state == "asking":
            options = Options(answers={column["key"]: {"*": "mailable"} for column in file.columns})
            file = imports.read_now(name="list", file=io.BytesIO(content), options=options, by="", now=now)
    except UnreadableFile as refusal:
        assert str(refusal).isprintable()
        return None
    imports.confirm(list_import=file, now=now)
    while file.state != "done":
        imports.advance(list_import=file)
    addresses = {entry.address for entry in SuppressionEntry.objects.all()}
    transaction.set_rollback(True)
    return addresses


@pytest.mark.parametrize("kind", FILES)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(db, kind, data):
    assert len(imported(data.draw(damaged(FILES[kind]))) or ()) <= 8


@given(
    data=st.data(),
    part=st.sampled_from(["xl/workbook.xml", "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"]),
)
def test_a_workbook_that_is_damaged_inside_is_read_or_refused_by_name(db, data, part):
    assert len(imported(archive(PARTS | {part: data.draw(damaged(PARTS[part]))})) or ()) <= 8


@given(
    cells=st.lists(
        st.sampled_from([value for value in VALUES if isinstance(value, str)]) | st.text(), max_size=3
    ),
    suffix=st.sampled_from(["", "@example.com"]),
    has_status=st.booleans(),
)
def test_a_poisonous_row_does_not_stall_the_rows_behind_it(db, cells, suffix, has_status):
    width, text = 1 + has_status, io.StringIO()
    rows = [
        ["Email", "Unsubscribed"][:width],
        [ADA, "yes"][:width],
        [cell + suffix for cell in cells],
        [BEN, "yes"][:width],
    ]
    csv.writer(text).writerows(rows)

    assert imported(text.getvalue().encode()) >= {ADA, BEN}
