"""Requests with {{name}} placeholders. Values go into the parsed structure, so they always stay data."""

import re
from collections.abc import Container, Mapping
from typing import Any, Literal
from urllib.parse import quote

import msgspec

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_ID_CHARACTERS = re.compile(r"[\w.:@+-]+")
_CREDENTIAL_NAME = re.compile("authorization|cookie|api.?key|access.?token|secret|password", re.IGNORECASE)


class TemplateError(ValueError):
    """A value is missing, or unfit for its place in the request."""


class RequestTemplate(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    path: str = ""
    method: Literal["GET", "POST", "PUT"] = "GET"
    query: dict[str, str | int | float | bool | list[str | int]] = {}
    headers: dict[str, str] = {}
    body: dict[str, Any] | list[Any] | None = None

    def __post_init__(self) -> None:
        if self.path and not self.path.startswith("/"):
            raise ValueError("`path` must start with a slash: it follows the base URL")


def placeholders(*templates: Any) -> set[str]:
    """Every name used anywhere in the templates."""
    return set(_PLACEHOLDER.findall(msgspec.json.encode(templates).decode()))


def literal_credential(template: Mapping[str, Any]) -> str:
    """The first name, at any depth, that says "credential" and whose value is typed out. Or ""."""
    for name, value in template.items():
        if isinstance(value, dict) and (inner := literal_credential(value)):
            return inner
        if isinstance(value, str) and value and _CREDENTIAL_NAME.search(name) and not placeholders(value):
            return name
    return ""


def fill_path(path: str, values: Mapping[str, str]) -> str:
    def encoded(placeholder: re.Match[str]) -> str:
        value = _value(placeholder[1], values, may_be_blank=())
        if not value.strip("."):
            raise TemplateError(f"“{value}” cannot be the value of {placeholder[1]}.")
        return quote(value, safe="")

    return _PLACEHOLDER.sub(encoded, path)


def fill(
    template: Any, values: Mapping[str, str], *, may_be_blank: Container[str] = (), in_query: bool = False
) -> Any:
    """Fill in a structure. What holds a blank placeholder drops out, as does whatever that leaves empty.

    Any other blank is an error: an event filter that dropped out would import the whole account.
    """

    def filled(node: Any) -> Any:
        if isinstance(node, dict) and node:
            return {key: value for key, child in node.items() if (value := filled(child)) is not None} or None
        if isinstance(node, list) and node:
            return [value for child in node if (value := filled(child)) is not None] or None
        return filled_text(node) if isinstance(node, str) else node

    def filled_text(text: str) -> str | None:
        found = {name: _value(name, values, may_be_blank) for name in _PLACEHOLDER.findall(text)}
        if not all(found.values()):
            return None
        if in_query and not _PLACEHOLDER.fullmatch(text):
            for name, value in found.items():
                if not _ID_CHARACTERS.fullmatch(value):
                    raise TemplateError(
                        f"{name} is part of a filter, so it takes only letters, digits and -_.:@+"
                    )
        return _PLACEHOLDER.sub(lambda placeholder: found[placeholder[1]], text)

    return filled(template)


def _value(name: str, values: Mapping[str, str], may_be_blank: Container[str]) -> str:
    value = values.get(name, "").strip()
    if not value and name not in may_be_blank:
        raise TemplateError(f"The request needs a value for {name}.")
    return value
