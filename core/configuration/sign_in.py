"""How a vendor or source is reached and signed in to, as questions instead of JSON."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from core.configuration.forms import PairsField, reason_field
from core.configuration.validation import as_validation_error
from core.connections.credentials import Auth
from core.connections.hosts import check_service_url, origin
from core.connections.request_templates import literal_credential
from core.secrets import redact

METHODS = {
    "bearer": "Bearer token",
    "header": "Key in a header",
    "query": "Key in the address",
    "basic": "User name and password (Basic)",
    "oauth2": "OAuth client id and secret",
    "none": "No sign-in",
}
# The address comes last, because servers log addresses.
USUAL_SIGN_INS = (
    Auth(),
    Auth(type="header", name="X-Api-Key"),
    Auth(type="basic"),
    Auth(type="header", name="Authorization", prefix="Token "),
    Auth(type="query", name="api_key"),
)
_SHOWN_AGAIN = ("address", "headers", "body", "token_params", "key_prefix")
_KEY_PARAM = re.compile(r"(?i)(\w*api.?|access.?|auth.?)?(key|token)")


def text_field(label: str, help_text: str = "", **more: Any) -> forms.CharField:
    options = {"required": False, "max_length": 500, "widget": UnfoldAdminTextInputWidget} | more
    return forms.CharField(label=label, help_text=help_text, **options)


def choice_field(label: str, choices: dict[str, str], help_text: str = "") -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label, choices=choices, help_text=help_text, required=False, widget=UnfoldAdminSelectWidget
    )


def sign_in_words(auth: Auth) -> str:
    return METHODS[auth.type] + (f", as {auth.name}" if auth.type in ("header", "query") else "")


class SignInForm(forms.Form):
    """`table` holds the answers as the configuration file would."""

    secret = forms.CharField(
        label="API key",
        required=False,
        help_text="Or the token, password or client secret. Stored encrypted and never shown again.",
        widget=UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}, render_value=False),
    )
    sign_in = choice_field("Sign-in", METHODS)
    key_name = text_field("Name of the header or parameter", "Such as X-Api-Key or api_key.")
    key_prefix = text_field(
        "Text before the key", "Mostly none. End it with a space if one is needed.", strip=False
    )
    client_id = text_field("User name or client id", "For Basic, leave it blank if the key is the user name.")
    token_url = text_field("Token address", "Such as https://api.example.com/oauth/token.")
    client_auth = choice_field("The id and secret go", {"basic": "In a header", "body": "In the form"})
    token_params = PairsField(
        label="Also send for a token", help_text="Such as scope = read, one on each line."
    )
    change_reason = reason_field()

    SIGN_IN = ("sign_in", "key_name", "key_prefix", "client_id", "token_url", "client_auth", "token_params")

    @classmethod
    def initial_for(cls, auth: Auth, client_id: str) -> dict[str, Any]:
        return msgspec.structs.asdict(auth) | {
            "sign_in": auth.type,
            "key_name": auth.name,
            "key_prefix": auth.prefix,
            "client_id": client_id,
        }

    @property
    def destinations(self) -> str:
        """Where the key would go, as typed."""
        found = []
        for name in ("address", "token_url"):
            with suppress(ValueError):
                found.append(origin(self.data.get(name, "").strip()))
        return repr(found)

    @property
    def table(self) -> dict[str, Any]:
        return {"auth": msgspec.to_builtins(self.auth), "client_id": self.cleaned_data["client_id"]}

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        method: Any = data["sign_in"] or "bearer"
        asked = {
            "header": {"name": data["key_name"], "prefix": data["key_prefix"]},
            "query": {"name": data["key_name"]},
            "oauth2": {
                name: data[name] for name in ("token_url", "client_auth", "token_params") if data[name]
            },
        }.get(method, {})
        try:
            self.auth = Auth(type=method, **asked)
        except ValueError as error:
            if method == "oauth2":
                self.add_error("token_url", str(error))
            else:
                self.add_error("key_name", "The API's documentation says what it is called.")
        return data


class AddressForm(SignInForm):
    """For a service with no preset."""

    key = text_field("Name", "A short name for workflows to use, such as acme.", required=True)
    address = text_field("Address", required=True, max_length=4000)
    method = choice_field("Method", {"GET": "GET", "POST": "POST"}, "Only a POST that looks things up.")
    body = PairsField(
        label="Values in a POST", help_text="One name = value on each line. Dots nest: page.size = 100"
    )
    headers = PairsField(help_text="One name = value on each line. Not the API key.")
    limits = text_field("Rate limits", "Such as 15/second, 500/minute.", initial="60/minute")

    MORE: tuple[str, ...] = ("method", "body", "headers", "limits")

    def __init__(self, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data and _with_key_moved(data.copy()), **kwargs)

    @property
    def request(self) -> dict[str, Any]:
        data, parts = self.cleaned_data, urlsplit(self.cleaned_data["address"])
        query: dict[str, list[str]] = {}
        for name, value in parse_qsl(parts.query, keep_blank_values=True):
            query.setdefault(name, []).append(value)
        request = {
            "path": parts.path,
            "query": {name: values if values[1:] else values[0] for name, values in query.items()},
        }
        return request | ({"method": "POST", "body": data["body"]} if data["method"] == "POST" else {})

    @property
    def table(self) -> dict[str, Any]:
        data, parts = self.cleaned_data, urlsplit(self.cleaned_data["address"])
        given = {name: data[name] for name in ("key", "headers", "limits") if data[name]}
        return super().table | given | {"base_url": f"{parts.scheme}://{parts.netloc}"}

    def clean_address(self) -> str:
        address = self.cleaned_data["address"].replace(" ", "%20")
        with as_validation_error():
            check_service_url(address)
        return address

    def clean(self) -> dict[str, Any]:
        for name in _SHOWN_AGAIN:
            if "[secret]" in self.data[name] and name not in self.errors:
                self.add_error(name, "The key would be in the open here. Say under Sign-in where it goes.")
        return super().clean()

    def clean_body(self) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if self.cleaned_data["body"] and self.cleaned_data.get("method") != "POST":
            raise ValidationError("Only a POST has these. Put a GET's values in the address.")
        for name, text in self.cleaned_data["body"].items():
            *outer, last = name.split(".")
            holder = body
            for each in outer:
                if not isinstance(holder := holder.setdefault(each, {}), dict):
                    raise ValidationError(f"{each} cannot have both a value and parts.")
            is_typed = re.fullmatch(r"true|false|0|[1-9][0-9]{0,8}", text)
            holder[last] = msgspec.json.decode(text) if is_typed else text
        return body


def _with_key_moved(data: Any) -> Any:
    """Documentation shows addresses with the key in them. What is typed comes back on the page."""
    base, _, query = data.get("address", "").strip().partition("#")[0].partition("?")
    others = []
    for part in filter(None, query.split("&")):
        name, _, value = map(unquote_plus, part.partition("="))
        secret = data.get("secret") or value
        # Beside another credential, a bare `key` names a project or the like.
        is_other = name == "key" and (secret != value or "token=" in query)
        is_named = _KEY_PARAM.fullmatch(name) and not is_other and "{{" not in value
        if value and (is_named or value == data.get("secret") or literal_credential({name: value})):
            data["sign_in"], data["key_name"], data["secret"] = "query", name, secret
        else:
            others.append(part)
    data["address"] = re.sub(r"//[^/]*@", "//@", base) + ("?" + "&".join(others) if others else "")
    for name in _SHOWN_AGAIN:
        data[name] = redact(data.get(name, ""), [data.get("secret", "").strip()])
    return data
