"""Reads and writes CRM records in batches. Nothing here touches the database, so any thread may call it."""

from portal.crm.reading import BATCH_SIZE, Record, batches, read
from portal.crm.searching import SEARCH_PAGE, search_domain
from portal.crm.upserting import upsert
from portal.crm.writing import Result, Status, associate, update

__all__ = [
    "BATCH_SIZE",
    "SEARCH_PAGE",
    "Record",
    "Result",
    "Status",
    "associate",
    "batches",
    "read",
    "search_domain",
    "update",
    "upsert",
]
