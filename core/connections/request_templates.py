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
    template: Any,
    values: Mapping[str, str],
    *,
    may_be_blank: Container[str] = (),
    stand_ins: Mapping[str, str] | None = None,
    in_query: bool = False,
) -> Any:
    """Fill in a structure. What holds a blank placeholder drops out, as does whatever that leaves empty.

    Any other blank is an error: an event filter that dropped out would import the whole account. For the
    same reason, a blank that is only part of a filter takes its value from `stand_ins`.
    """
    completed = with_stand_ins(values, stand_ins)

    def filled(node: Any, *, in_clause: bool = False) -> Any:
        # A clause is such as {"field": "changed", "value": "{{since}}"} or ["changed", ">", "{{since}}"].
        if isinstance(node, dict) and node:
            children = {
                key: filled(child, in_clause=in_clause or key == "value") for key, child in node.items()
            }
            return {key: value for key, value in children.items() if value is not None} or None
        if isinstance(node, list) and node:
            return [value for child in node if (value := filled(child, in_clause=True)) is not None] or None
        return filled_text(node, in_clause) if isinstance(node, str) else node

    def filled_text(text: str, in_clause: bool) -> str | None:
        is_whole = bool(_PLACEHOLDER.fullmatch(text))
        given = values if is_whole and not in_clause else completed
        found = {name: _value(name, given, may_be_blank) for name in _PLACEHOLDER.findall(text)}
        if blank := [name for name, value in found.items() if not value]:
            # With no words around them, as in "{{firstname}} {{lastname}}", the parts are one value.
            if any(found.values()) and any(map(str.isalpha, _PLACEHOLDER.sub("", text))):
                raise TemplateError(f"A filter in the request needs a value for {blank[0]}.")
            return None
        if in_query and not is_whole:
            for name, value in found.items():
                if not _ID_CHARACTERS.fullmatch(value):
                    raise TemplateError(
                        f"{name} is part of a filter, so it takes only letters, digits and -_.:@+"
                    )
        return _PLACEHOLDER.sub(lambda placeholder: found[placeholder[1]], text)

    return filled(template)


def with_stand_ins(values: Mapping[str, str], stand_ins: Mapping[str, str] | None) -> dict[str, str]:
    return {**(stand_ins or {}), **{name: value for name, value in values.items() if value}}


def _value(name: str, values: Mapping[str, str], may_be_blank: Container[str]) -> str:
    value = values.get(name, "").strip()
    if not value and name not in may_be_blank:
        raise TemplateError(f"The request needs a value for {name}.")
    return value
