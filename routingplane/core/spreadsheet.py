"""CSV that is safe to open in a spreadsheet, written as it is read."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

Row = Sequence[object]
_CHUNK = 64 * 1024
_FORMULA = tuple("=+-@＝＋－＠")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, str) and (value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA)):
        return f"'{value}"
    return value


def csv_chunks(header: Row, rows: Iterable[Row]) -> Iterator[str]:
    """Text that would run as a formula gets a leading apostrophe. So give amounts as Decimal, which may be negative."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    for row in rows:
        writer.writerow(map(_cell, row))
        if buffer.tell() >= _CHUNK:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def csv_response(filename: str, header: Row, rows: Iterable[Row]) -> StreamingHttpResponse:
    def content() -> Iterator[str]:
        # Without a byte-order mark, Excel does not read the file as UTF-8.
        yield "\ufeff"
        yield from csv_chunks(header, rows)

    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(content(), content_type="text/csv; charset=utf-8", headers=headers)
