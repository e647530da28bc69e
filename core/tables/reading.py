"""Open a CSV file, a workbook or a zip archive of them as rows of text."""

import codecs
import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import filterfalse, islice
from typing import IO

import chardet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from core.text.emails import parse_addresses

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 200 * MEGABYTE
MAX_UNPACKED_WORKBOOK_BYTES = 1024 * MEGABYTE
MAX_SHEET_CELLS = 30_000_000
MAX_SHEETS = 50
MAX_LINE_LENGTH = 1_000_000
SAMPLE_ROWS = 1_000

Row = tuple[int, list[str]]  # The line it starts on, and its cells.
Table = Callable[[], Iterator[Row]]  # Each call reads from the top. Finish one before the next.

_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")
_REMARKS = ("sep=", "# ", "```")
_DELIMITERS = ",;\t|"
_CHUNK_BYTES = 64 * 1024
# What Excel saves. Among more code pages, one accent in a list is too little to choose by.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_STYLES = "xl/styles.xml"
_PADDED_FORMAT = re.compile(rb'formatCode="00')
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_DECIMAL_COMMA = re.compile(r"\d,\d")
_SHEET_EXTENT = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,10})"')


class UnreadableFile(Exception):
    """The file as a whole is refused. The message tells its owner why, and what to do."""


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableFile(f"The file is larger than {MAX_FILE_BYTES // MEGABYTE} MB. Split it in parts.")


def open_tables(file: IO[bytes]) -> dict[str, Table]:
    """The file's tables by name, judged by content and not by extension. A CSV file's one table is ""."""
    check_size(file.seek(0, io.SEEK_END))
    with _refusing_damage():
        if _starts_with(file, _ZIP_MAGIC) and not _is_xlsx(file):
            return _archive_tables(file)
        return _document_tables(file)


def pads_with_zeros(file: IO[bytes]) -> bool:
    """Whether an xlsx workbook shows numbers with zeros in front. Its rows come without them."""
    with _refusing_damage():
        if not _starts_with(file, _ZIP_MAGIC) or _STYLES not in (archive := zipfile.ZipFile(file)).namelist():
            return False
        with archive.open(_STYLES) as styles:
            return bool(_PADDED_FORMAT.search(styles.read(MEGABYTE)))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,  # How zipfile reports a password or a compression method that it lacks.
        ValueError,
    ) as error:
        raise UnreadableFile(
            "The file is damaged or protected by a password. Save it again as CSV or xlsx."
        ) from error


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    file.seek(0)
    return file.read(len(magic)) == magic


def _is_xlsx(file: IO[bytes]) -> bool:
    return any(name.startswith("xl/") for name in zipfile.ZipFile(file).namelist())


def _archive_tables(file: IO[bytes]) -> dict[str, Table]:
    """HubSpot sends a large export as a zip archive."""
    archive = zipfile.ZipFile(file)
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(_LIST_SUFFIXES) and not member.filename.startswith("__MACOSX")
    ]
    if not 0 < len(members) <= MAX_SHEETS:
        raise UnreadableFile("This is not a CSV file, an xlsx workbook or a zip archive of one.")
    check_size(sum(member.file_size for member in members))
    return {
        f"{member.filename} {sheet}".strip(): table
        for member in members
        for sheet, table in _document_tables(archive.open(member)).items()
    }


def _document_tables(file: IO[bytes]) -> dict[str, Table]:
    if _starts_with(file, _ZIP_MAGIC):
        _check_workbook_size(file)
    elif not _starts_with(file, _XLS_MAGIC):
        lines = partial(_lines, file, _encoding(file))
        return {"": partial(_csv_rows, lines, _choose_delimiter(lines()))}
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if len(names) > MAX_SHEETS:
        raise UnreadableFile(f"The workbook has more than {MAX_SHEETS} sheets. Save the one you need as CSV.")
    load = lru_cache(maxsize=1)(partial(workbook.get_sheet_by_name, load_merged_cells=False))
    return {name: partial(_sheet_rows, load, name) for name in names}


def _check_workbook_size(file: IO[bytes]) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner could exhaust memory."""
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_WORKBOOK_BYTES:
        raise UnreadableFile("The workbook is too large once unpacked. Save the sheet you need as CSV.")
    for name in archive.namelist():
        with archive.open(name) as member:
            extent = _SHEET_EXTENT.search(member.read(4096))
        if extent is None:
            continue
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(extent[1])))
        if width * int(extent[2]) > MAX_SHEET_CELLS:
            raise UnreadableFile(
                f"A sheet reaches to cell {extent[1].decode()}{int(extent[2])}, which makes more than "
                f"{MAX_SHEET_CELLS:,} cells. Delete the columns you do not need, or save it as CSV."
            )


def _sheet_rows(load: Callable[[str], CalamineSheet], name: str) -> Iterator[Row]:
    with _refusing_damage():
        sheet = load(name)
        if sheet.start is None:
            return
        with_commas = cache(partial(_columns_with_decimal_commas, sheet))
        for line, values in enumerate(sheet.iter_rows(), start=1):
            cells = [
                value.strip() if isinstance(value, str) else _as_text(value, place, with_commas)
                for place, value in enumerate(values)
            ]
            if any(cells):
                yield line, cells


def _as_text(value: object, place: int, with_commas: Callable[[], set[int]]) -> str:
    text = str(value).removesuffix(".0")  # Every number in a workbook is a float.
    # Among typed numbers such as 1,5, a true 1.234 would pass for over a thousand. 1.2340 cannot.
    return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text) and place in with_commas() else text


def _columns_with_decimal_commas(sheet: CalamineSheet) -> set[int]:
    cells = (each for values in sheet.iter_rows() for each in enumerate(values))
    return {place for place, value in cells if isinstance(value, str) and _DECIMAL_COMMA.search(value)}


def _choose_delimiter(lines: Iterator[str]) -> str:
    """The separator that sets the most addresses apart. `csv.Sniffer` fails on bare lists."""
    sample = list(islice(lines, SAMPLE_ROWS))

    def merit(delimiter: str) -> tuple[int, int]:
        cells = [cell for line, text in enumerate(sample, 1) for cell in _loose_cells(text, delimiter, line)]
        return sum("<" not in cell and bool(parse_addresses(cell)) for cell in cells), len(cells)

    return max(_DELIMITERS, key=merit)


def _encoding(file: IO[bytes]) -> str:
    """Judged by the lines that are not plain ASCII, since the first accent may be a million lines down."""
    file.seek(0)
    telling = filterfalse(bytes.isascii, iter(partial(file.readline, MAX_LINE_LENGTH), b""))
    return str(
        chardet.detect(b"".join(islice(telling, 200)), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )


def _lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    with _refusing_damage():
        file.seek(0)
        chunks = codecs.iterdecode(iter(partial(file.read, _CHUNK_BYTES), b""), encoding, "replace")
        unfinished = ""
        for chunk in chunks:
            *lines, unfinished = io.StringIO(unfinished + chunk, newline="")
            yield from lines
            if len(unfinished) > MAX_LINE_LENGTH:
                raise UnreadableFile(
                    f"A line has more than {MAX_LINE_LENGTH:,} characters. Put one address on each line."
                )
        yield unfinished


def _csv_rows(read_lines: Callable[[], Iterator[str]], delimiter: str) -> Iterator[Row]:
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for text in read_lines():
            last_line = text
            yield text

    # Strict, because otherwise a quote that never closes silently swallows the rest of the file.
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            values = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > line:
                raise UnreadableFile(
                    f"Line {line:,} opens a quotation mark that is never closed. Remove or close it."
                ) from None
            values = _loose_cells(last_line, delimiter, line)
        cells = [value.strip() for value in values]
        if any(cells) and not (cells[0].startswith(_REMARKS) and "@" not in last_line):
            yield line, cells


def _loose_cells(text: str, delimiter: str, line: int) -> list[str]:
    """Read one line whose quoting breaks the rules, as in: "Lovelace, Ada" <ada@example.com>."""
    try:
        return next(csv.reader([text], delimiter=delimiter))
    except csv.Error:
        raise UnreadableFile(
            f"Line {line:,} has a cell of more than {csv.field_size_limit():,} characters. "
            "A list needs one address on each line."
        ) from None
