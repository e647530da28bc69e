import io

import pytest

from core.tables.layout import choose_table, find_headings
from core.tables.reading import open_tables
from tests.suppression.files import archive, workbook


def rows_of(content):
    _, table = choose_table(open_tables(io.BytesIO(content)), "")
    return [cells for _, cells in table()]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["rené", "søren", "josé.muñoz", "joão", "michèle", "o\u2019neil", "Šárka"])
def test_accents_are_read_as_they_were_saved(name, encoding):
    assert rows_of(f"{name}@example.com\r\n".encode(encoding)) == [[f"{name}@example.com"]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_far_down_a_file_is_read_too(encoding):
    content = ("ada@example.com\n" * 20_000 + "rené@example.com\n").encode(encoding)

    assert rows_of(archive({"list.csv": content}))[-1] == ["rené@example.com"]


def test_a_table_without_addresses_has_its_headings_found():
    rows = [["Our customers"], ["Company", "City"], ["Acme", "Leeds"]]
    sample, table = choose_table(open_tables(io.BytesIO(workbook(Empty=[], Companies=rows))), "")

    assert find_headings(sample, "") == (2, ["Company", "City"])
    assert list(table()) == list(table()) == sample
