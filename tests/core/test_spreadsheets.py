import csv
import io

from core.tables.downloads import csv_download


def test_no_cell_would_run_in_a_spreadsheet():
    cells = ["=1+1", " @SUM(A1)", "\t-2", "+a@example.com", "Zoë", -3]

    content = b"".join(csv_download("a.csv", ["x"], [cells]).streaming_content).decode("utf-8-sig")

    assert list(csv.reader(io.StringIO(content)))[1] == [
        "'=1+1",
        "' @SUM(A1)",
        "'\t-2",
        "'+a@example.com",
        "Zoë",
        "-3",
    ]
