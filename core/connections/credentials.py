"""How a vendor or source is told who we are."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from django.core.cache import cache
from django.utils.crypto import salted_hmac
from redis import RedisError

from core import secrets
from core.connections import http, paths
from core.connections.hosts import check_service_url
from core.connections.request_templates import fill, fill_path, placeholders

RENEW_EARLY_SECONDS = 60
ASSUMED_TOKEN_SECONDS = 600


class Auth(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`bearer` and `header` send the secret in a header, `query` in the parameter `name`.

    `basic` sends the client id and the secret, or the secret alone as the user name.
    """

    type: Literal["bearer", "header", "query", "basic", "oauth2", "none"] = "bearer"
    name: str = ""
    prefix: str = ""
    token_url: str = ""
    client_auth: Literal["basic", "body"] = "basic"
    token_params: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.type in ("header", "query") and not self.name:
            raise ValueError(f"`name` must say which {self.type} field carries the key")
        if (self.type == "oauth2" or self.token_url) and not self.token_url.startswith("/"):
            check_service_url(self.token_url)
            if placeholders(self.token_url.split("/")[2]):
                raise ValueError("`token_url` cannot have a placeholder in its host")

    def under(self, base_url: str) -> "Auth":
        """With a whole `token_url`, where that is a path which follows the base URL."""
        if not self.token_url.startswith("/"):
            return self
        return msgspec.structs.replace(self, token_url=base_url.rstrip("/") + self.token_url)


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    token: str = ""  # Derived from the secret, and just as secret.


class TokenRefused(Exception):
    def __init__(self, reply: http.Reply) -> None:
        self.reply = reply


def credentials(
    auth: Auth, *, client_id: str, secret: str, values: Mapping[str, str], timeout: float, stale: str = ""
) -> Credentials:
    """`stale` is an access token that was just refused. Raises TokenRefused, CallFailed or TemplateError."""
    match auth.type:
        case "oauth2":
            token = _access_token(auth, client_id, secret, {**values, "client_id": client_id}, timeout, stale)
            return Credentials({"Authorization": f"Bearer {token}"}, token=token)
        case "bearer" if secret:
            return Credentials({"Authorization": f"Bearer {secret}"})
        case "header" if secret:
            return Credentials({auth.name: auth.prefix + secret})
        case "query":
            return Credentials(query={auth.name: secret})
        case "basic":
            return _basic(client_id, secret) if client_id else _basic(secret, "")
    return Credentials()


def _basic(user: str, password: str) -> Credentials:
    token = base64.b64encode(f"{user}:{password}".encode()).decode()
    return Credentials({"Authorization": f"Basic {token}"}, token=token)


def _access_token(
    auth: Auth, client_id: str, secret: str, values: Mapping[str, str], timeout: float, stale: str
) -> str:
    url = fill_path(auth.token_url, values)
    form = fill({"grant_type": "client_credentials", **auth.token_params}, values)
    key = "token:" + salted_hmac("spillway.tokens", repr((url, form, client_id, secret))).hexdigest()
    try:
        if (kept := cache.get(key)) and (token := secrets.decrypt(kept)) != stale:
            return token
        if auth.client_auth == "basic":
            reply = http.send(
                "POST", url, form=form, headers=_basic(client_id, secret).headers, timeout=timeout
            )
        else:
            form |= {"client_id": client_id, "client_secret": secret}
            reply = http.send("POST", url, form=form, timeout=timeout)
        token = paths.pick("access_token", reply.body)
        if not reply.is_success or not isinstance(token, str):
            raise TokenRefused(reply)
        lasts = paths.pick("to_number(expires_in)", reply.body) or ASSUMED_TOKEN_SECONDS
        cache.set(key, secrets.encrypt(token), max(lasts - RENEW_EARLY_SECONDS, lasts / 2))
    except (http.CallFailed, RedisError) as error:
        # Whatever happened to the token request, the call it was for never left.
        raise http.CallFailed(f"No access token. {error}") from error
    return token
