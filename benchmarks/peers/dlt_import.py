"""The import as a dlt pipeline. `python -m benchmarks.peers.dlt_import SOURCE_URL [tuned]`."""

import os
import sys
import tempfile
from typing import Any

import dlt
import httpx
from dlt.sources.rest_api import rest_api_source

# dlt loads a file at a time on each thread, and by default makes only one file.
TUNED = {"DATA_WRITER__FILE_MAX_ITEMS": "500", "DATA_WRITER__BUFFER_MAX_ITEMS": "500", "LOAD__WORKERS": "20"}

hubspot = httpx.Client(
    base_url=os.environ["HUBSPOT_API_URL"], headers={"Authorization": f"Bearer {os.environ['HUBSPOT_TOKEN']}"}
)


def upsert(rows: Any, table: Any) -> None:
    inputs = [
        {"idProperty": "email", "id": row["email"], "properties": {"firstname": row["first_name"]}}
        for row in rows
    ]
    hubspot.post("/crm/objects/2026-09/contacts/batch/upsert", json={"inputs": inputs}).raise_for_status()


def main(source_url: str, tuned: str = "") -> None:
    source = rest_api_source(
        {
            "client": {
                "base_url": f"{source_url}/",
                "auth": {"type": "bearer", "token": os.environ["EVENTS_API_KEY"]},
                "paginator": {"type": "cursor", "cursor_path": "next", "cursor_param": "cursor"},
            },
            "resources": [
                {
                    "name": "registrants",
                    "endpoint": {
                        "path": "events/1042/registrants",
                        "params": {"limit": 100},
                        "data_selector": "items",
                    },
                }
            ],
        }
    )
    os.environ.update(TUNED if tuned else {})
    with tempfile.TemporaryDirectory() as folder:
        destination = dlt.destination(upsert, batch_size=100)
        dlt.pipeline("registrants", pipelines_dir=folder, destination=destination).run(source)


if __name__ == "__main__":
    main(*sys.argv[1:])
