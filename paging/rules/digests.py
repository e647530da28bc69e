import hashlib
from typing import Any
from uuid import UUID

import msgspec

_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(*values: Any) -> UUID:
    """128 bits that stand for the values, as a UUID because PostgreSQL stores those compactly."""
    return UUID(bytes=hashlib.blake2b(_encode(values), digest_size=16).digest())
