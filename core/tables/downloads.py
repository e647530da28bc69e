import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_ROWS_PER_CHUNK = 1000


class _Echo:
    def write(self, line: str) -> str:
        return line


def as_typed(cell: str) -> str:
    """A downloaded cell without the apostrophe that kept it from being run."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell


def csv_download(
    filename: str, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> StreamingHttpResponse:
    """Streams `rows` as a file that Excel opens as UTF-8, with no cell that it would run."""
    zone = timezone.get_current_timezone()
    # Quoting every cell keeps one whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(_Echo(), quoting=csv.QUOTE_ALL)

    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.astimezone(zone).isoformat(timespec="seconds")
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value

    def chunks() -> Iterator[str]:
        yield "\ufeff"
        lines = (writer.writerow(map(cell, row)) for row in chain([header], rows))
        while chunk := "".join(islice(lines, _ROWS_PER_CHUNK)):
            yield chunk

    headers = {"Content-Disposition": content_disposition_header(True, filename) or ""}
    return StreamingHttpResponse(chunks(), content_type="text/csv; charset=utf-8", headers=headers)
