import json
import logging

import pytest
from cryptography.fernet import InvalidToken

from core import secrets
from core.logs import JsonFormatter


def test_stored_secret_opens_only_under_its_key_or_a_fallback(settings):
    token, old_key = secrets.encrypt("vendor-key"), settings.SECRET_KEY
    settings.SECRET_KEY = "another"
    with pytest.raises(InvalidToken):
        secrets.decrypt(token)

    settings.SECRET_KEY_FALLBACKS = [old_key]

    assert secrets.decrypt(token) == "vendor-key"


def test_log_line_carries_ids_and_no_secret(settings):
    settings.HUBSPOT_TOKEN = "pat-na1-abcdef"
    record = logging.makeLogRecord({"msg": "Refused %s", "args": ("pat-na1-abcdef",), "job_id": 7})

    line = json.loads(JsonFormatter().format(record))

    assert (line["message"], line["job_id"]) == ("Refused [secret]", 7)
