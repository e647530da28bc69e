import unicodedata

MAX_EMAIL_LENGTH = 254
# Invisible characters that come along when an address is pasted from a page or a spreadsheet.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u2060\ufeff"))


def normalize_email(text: str) -> str:
    """The form in which addresses are stored and compared. It does not judge validity."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return text.strip().lower()
