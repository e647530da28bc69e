"""A sample is personal data: it is kept encrypted, for minutes, and checked for erased people at each use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from cryptography.fernet import InvalidToken
from django.core.cache import cache
from redis import RedisError

from core import secrets
from portal import contacts, mentions

KEEP_SECONDS = 600
MAX_RECORDS = 100


def kept(name: str, fetch: Callable[[], list[Any]]) -> list[Any]:
    """The sample of that name, fetched if it is not at hand, so that a click costs the service no call."""
    key = f"sample:{name}"
    with suppress(RedisError, InvalidToken):
        if stored := cache.get(key):
            return msgspec.json.decode(secrets.decrypt(stored))
    records = fetch()[:MAX_RECORDS]
    with suppress(RedisError):
        cache.set(key, secrets.encrypt(msgspec.json.encode(records).decode()), KEEP_SECONDS)
    return records


def without_erased(records: list[Any]) -> list[Any]:
    """Before anything is mapped, nobody knows which field holds the address. So every one counts."""
    addresses = [set(mentions.addresses_in(record)) for record in records]
    erased = contacts.erased(set().union(*addresses))
    return [record for record, named in zip(records, addresses, strict=True) if not named & erased]
