"""The product as HubSpot knows it: an installed app whose calls are signed."""

import base64
import hashlib
import hmac
import re
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import msgspec

from sandbox.courier import Parcel
from sandbox.wire import millis
from sandbox.world import World

# The only escapes that a v3 signature decodes.
DECODED_ESCAPES = re.compile("%(3A|2F|3F|40|21|24|27|28|29|2A|2C|3B)")


def signature_v1(secret: str, body: bytes) -> str:
    return hashlib.sha256(secret.encode() + body).hexdigest()


def signature_v2(secret: str, method: str, uri: str, body: bytes) -> str:
    return hashlib.sha256(f"{secret}{method}{uri}".encode() + body).hexdigest()


def signature_v3(secret: str, method: str, uri: str, body: bytes, timestamp: str) -> str:
    uri = DECODED_ESCAPES.sub(lambda escape: unquote(escape[0]), uri)
    message = f"{method}{uri}".encode() + body + timestamp.encode()
    return base64.b64encode(hmac.digest(secret.encode(), message, "sha256")).decode()


@dataclass
class App:
    world: World = field(repr=False)
    id: int = 8800001
    portal_id: int = 4410022
    client_secret: str = "sandbox-client-secret"
    sends_v3: bool = True  # Whether workflow actions always carry v3 is not documented.
    action_address: str = ""  # Where actions were uploaded to, if that is not where the product is.

    def sign(self, path: str, payload: Any) -> Parcel:
        """A call to the product with HubSpot's signatures. `payload` is JSON data or raw bytes."""
        body = payload if isinstance(payload, bytes) else msgspec.json.encode(payload)
        is_webhook = path.endswith("/events")
        address = self.world.public_url if is_webhook else self.action_address or self.world.public_url
        secret, uri = self.client_secret, address + path
        headers = {
            "X-HubSpot-Signature-Version": "v1" if is_webhook else "v2",
            "X-HubSpot-Signature": (
                signature_v1(secret, body) if is_webhook else signature_v2(secret, "POST", uri, body)
            ),
        }
        if is_webhook or self.sends_v3:
            timestamp = str(millis(time.time()))
            headers["X-HubSpot-Request-Timestamp"] = timestamp
            headers["X-HubSpot-Signature-v3"] = signature_v3(secret, "POST", uri, body, timestamp)
        return Parcel(path, body, headers)
