"""Sound documents, spoilt in the ways that a careless caller or editor spoils them."""

import copy
import json

from hypothesis import strategies as st


class Raw(str):
    """Written into the document as it is, which no encoder would do."""


MISSING = object()
# JSON and TOML spell these alike.
VALUES = [
    MISSING,
    *(True, 0, -1, 1.5, 2**31, 2**63, 10**30, [], {}, ["x"], [[1]], {"x": {"y": 1}}),
    *("", " ", "0", "-1", "9" * 30, "²", "٤٢", "a\nb", "%s {0} {{x}} '\"\\", "../..", "http://[", "a@b@c"),
    *("x" * 201, "é" * 5_000, "9" * 5_000, "99999999999d", "99999999999/1s", "1/0s", "\0", "a\0b"),
    *map(Raw, ("null", "1e999", "nan", "inf", "9" * 5_000, r'"\ud800"', '"\U0001f4a5"', "1979-05-27")),
    *(Raw("[" * depth + "]" * depth) for depth in (300, 5_000)),
]


def places(node):
    """The path to every value in a document."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return [(key, *rest) for key, child in children for rest in [(), *places(child)]]


def replaced(document, place, value):
    parent = document = copy.deepcopy(document)
    for key in place[:-1]:
        parent = parent[key]
    if value is MISSING:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return document


def spoilt(document):
    """The document with one value replaced or removed."""
    return st.builds(replaced, st.just(document), st.sampled_from(places(document)), st.sampled_from(VALUES))


@st.composite
def damaged(draw, content):
    """The bytes with a stretch cut out, overwritten or cut off."""
    start = draw(st.sampled_from(range(len(content))))
    length = draw(st.sampled_from([0, 1, 8, len(content)]))
    patch = draw(st.sampled_from([b"", b"\0", b"\xff", b'"', b"\r", b"\xed\xa0\x80"]) | st.binary(max_size=8))
    return content[:start] + patch + content[start + length :]


def _written(node, colon):
    if isinstance(node, dict):
        return "{" + ", ".join(f'"{key}"{colon}{_written(value, colon)}' for key, value in node.items()) + "}"
    if isinstance(node, list):
        return "[" + ", ".join(_written(value, colon) for value in node) + "]"
    return node if isinstance(node, Raw) else json.dumps(node)


def as_json(document):
    return _written(document, ": ").encode()


def as_toml(document):
    return "\n".join(f"{key} = {_written(value, ' = ')}" for key, value in document.items()).encode()
