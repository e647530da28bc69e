"""One JSON object per log line. Pass ids as `extra={"job_id": ...}` and they become keys."""

import json
import logging
from datetime import UTC, datetime

from core.secrets import own_secrets, redact

# Django and Celery attach whole requests and task arguments, which may hold personal data.
_NOT_EXTRAS = {*vars(logging.makeLogRecord({})), "message", "request", "data"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _NOT_EXTRAS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return redact(json.dumps(line, default=str), own_secrets())
