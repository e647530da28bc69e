"""What is known of other services' exports. The knowledge itself is in the files under known/."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import msgspec

from core.tables.cells import TICKED, UNTICKED, simplify
from suppression.rules.files.meanings import Meaning
from suppression.rules.files.values import DATE, EMPTY, reply_code, squash

_FOLDER = Path(__file__).with_name("known")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_E_MAIL = re.compile(r"\be mail")

Words = dict[Meaning, list[str]]


class _Data(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    pass


class KnownColumn(_Data, kw_only=True):
    """The keys are explained at the top of known/common.toml."""

    headings: list[str] = []
    role: Literal["status", "possible status", "reason", "channel"] = "status"
    words: Words = {}
    yes: Meaning | None = None
    no: Meaning | None = None
    filled: Meaning | None = None
    counts: bool = False
    replies: bool = False
    only_here: bool = False

    @cached_property
    def _words(self) -> dict[str, Meaning]:
        return _by_word(self.words)

    def meaning(self, value: str) -> Meaning | None:
        if value in self._words:
            return self._words[value]
        if self.role == "channel":
            return Meaning.LISTED if value == EMPTY else None
        if value == EMPTY:
            return Meaning.MAILABLE
        if (self.yes or self.no or self.filled) and UNTICKED.fullmatch(value):
            return self.no or Meaning.MAILABLE
        if (self.yes or self.no) and (value == DATE or TICKED.fullmatch(value)):
            return self.yes or Meaning.MAILABLE
        if self.counts and value.isdecimal():
            return self.yes
        if self.filled:
            return self.filled
        if code := reply_code(value):
            replies = common().replies.items()
            return next((key for key, codes in replies if any(fnmatchcase(code, c) for c in codes)), None)
        shared = common().word_meanings if self.yes else common().state_meanings
        parts = {self._words.get(part) or shared.get(part) for part in value.split(",")}
        return None if None in parts else next(meaning for meaning in Meaning if meaning in parts)


class Export(_Data, kw_only=True):
    name: str
    confirmed: Literal["headings", "fields", "no"]
    signs: list[list[str]] = []
    exactly: list[list[str]] = []
    address: str = ""
    every_row: Meaning | None = None
    other_flags: Meaning | None = None
    ignore: list[str] = []
    free_text: list[str] = []
    columns: list[KnownColumn] = []

    def fit(self, headings: set[str]) -> int:
        """How many headings speak for this export."""
        found = [sign for sign in self.signs if set(map(squash, sign)) <= headings]
        found += [sign for sign in self.exactly if set(map(squash, sign)) == headings]
        return max(map(len, found), default=0)


class Hints(_Data, kw_only=True):
    against: str
    unsubscribe: str
    complaint: str
    listing: str
    consent: str
    status: str
    detail: str
    link: str
    other_channel: str
    subscribers: str
    mailable_value: str
    signing_up_value: str
    soft_value: str
    doubtful_value: str
    doubtful_reason: str


class Common(_Data, kw_only=True):
    filler: frozenset[str]
    ignore: list[str]
    neutral: list[str]
    stages: list[str]
    undecided: list[str]
    hints: Hints
    words: Words
    replies: Words
    columns: list[KnownColumn]

    @cached_property
    def word_meanings(self) -> dict[str, Meaning]:
        return _by_word(self.words)

    @cached_property
    def state_meanings(self) -> dict[str, Meaning]:
        return _by_word({Meaning.MAILABLE: [*self.neutral, *self.stages]}) | self.word_meanings


def _by_word(words: Words) -> dict[str, Meaning]:
    return {squash(word): meaning for meaning, listed in words.items() for word in listed}


@cache
def common() -> Common:
    return msgspec.toml.decode((_FOLDER / "common.toml").read_bytes(), type=Common)


@cache
def exports() -> list[Export]:
    return [
        export
        for path in sorted((_FOLDER / "exports").glob("*.toml"))
        for export in msgspec.toml.decode(path.read_bytes(), type=dict[str, list[Export]])["export"]
    ]


def recognize(headings: Sequence[str]) -> Export | None:
    present = set(map(squash, headings)) - {""}
    best = max(exports(), key=lambda export: export.fit(present))
    return best if best.fit(present) else None


def words_of(heading: str) -> str:
    return _E_MAIL.sub("email", simplify(_WORD_START.sub(" ", heading)))


def _spellings(heading: str) -> set[str]:
    """As it stands, and without filler: "Date unsubscribed" and "isUnsubscribed" are "unsubscribed"."""
    words = words_of(heading).split()
    return {"".join(words), "".join(word for word in words if word not in common().filler) or "".join(words)}


@cache
def _patterns(heading: str) -> frozenset[str]:
    return frozenset({"*".join(map(squash, heading.split("*")))} if "*" in heading else _spellings(heading))


def _find(spellings: set[str], columns: Sequence[KnownColumn]) -> KnownColumn | None:
    for column in columns:
        for pattern in (pattern for known in column.headings for pattern in _patterns(known)):
            if pattern in spellings or ("*" in pattern and any(fnmatchcase(s, pattern) for s in spellings)):
                return column
    return None


def is_ignored(heading: str, export: Export | None) -> bool:
    key = squash(heading)
    if export and key in map(squash, export.ignore):
        return True
    return key in map(squash, common().ignore) and not (export and _find({key}, export.columns))


def known_column(heading: str, export: Export | None) -> KnownColumn | None:
    """As this export has it, or else as most files do, or else as any other export does."""
    elsewhere = [column for other in exports() for column in other.columns if not column.only_here]
    own = export.columns if export else []
    shared = sorted([*common().columns, *elsewhere], key=lambda column: column.role == "possible status")
    return _find(_spellings(heading), [*own, *shared])


def hints_at(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, words_of(text)))
