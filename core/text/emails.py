"""Addresses as people write them. A whole domain is written, and stored, as "@example.com"."""

import re
import unicodedata

MAX_EMAIL_LENGTH = 254
# Invisible characters that come along when an address is pasted from a page or a spreadsheet.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u2060\ufeff"))

# A pattern, not email-validator, which would take a minute over a million rows. It is lenient on
# purpose: suppressing an address that cannot exist harms nobody. The signs up to \xbf are how
# accents look once garbled, as in renÃ©@, and such an entry would not cover its owner.
_DOMAIN = r"[\w-]{1,63}(?:\.[\w-]{1,63})+"
_MAILBOX = re.compile(rf"""(?!\*@|')[^\s@<>()\[\],;:"\\\x00-\x1f\x7f-\xbf\ufffd]{{1,64}}@{_DOMAIN}""")
_WHOLE_DOMAIN = re.compile(rf"\*?(@{_DOMAIN})")
_IN_BRACKETS = re.compile(r"<([^<>]*@[^<>]*)>")
_SEPARATORS = re.compile(r"[,;\s]+")
_QUOTES = "'\" "
# What a word processor makes of quotes and hyphens. As typed, o'neil@ would never match.
_STRAIGHTENED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014", "''\"\"----")
_MAX_CELL_LENGTH = 2_000


def normalize_email(text: str) -> str:
    """The form in which addresses are stored and compared. It does not judge validity."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return text.strip().lower()


def is_domain(address: str) -> bool:
    return address.startswith("@")


def domains_of(address: str) -> list[str]:
    """Its domain, then each domain above that: mail.example.com, example.com."""
    labels = address.rpartition("@")[2].split(".")
    return [".".join(labels[start:]) for start in range(len(labels) - 1)]


def parse_addresses(text: str) -> list[str]:
    """The normalized addresses and domains in `text`, or nothing unless all of it is understood.

    Takes several at once, "Name <address>", mailto: links and surrounding quotes.
    """
    if "@" not in text or len(text) > _MAX_CELL_LENGTH:
        return []
    plain = normalize_email(text if text.isascii() else text.translate(_STRAIGHTENED))
    if len(plain) <= MAX_EMAIL_LENGTH and _MAILBOX.fullmatch(plain):
        return [plain]
    words = _SEPARATORS.split(_IN_BRACKETS.sub(" ", plain))
    if bracketed := _IN_BRACKETS.findall(plain):
        words = bracketed + [word for word in words if "@" in word]  # The other words are names.
    addresses = [_parse_word(word) for word in words if word]
    return list(dict.fromkeys(addresses)) if all(addresses) else []


def _parse_word(word: str) -> str:
    word = word.strip(_QUOTES).removeprefix("mailto:").rstrip(".")
    if len(word) > MAX_EMAIL_LENGTH:
        return ""
    if domain := _WHOLE_DOMAIN.fullmatch(word):
        return domain[1]
    return word if _MAILBOX.fullmatch(word) else ""
