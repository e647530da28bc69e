"""Reads and writes CRM records in batches. Nothing here touches the database, so any thread may call it."""

from portal.crm.reading import Record, read
from portal.crm.writing import BATCH_SIZE, Result, Status, associate, update, upsert

__all__ = ["BATCH_SIZE", "Record", "Result", "Status", "associate", "read", "update", "upsert"]
