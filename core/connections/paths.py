"""JMESPath expressions, which pick values out of JSON and cannot run code."""

from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from core.configuration.validation import as_validation_error

MAX_PATH_LENGTH = 500

_compile = lru_cache(maxsize=1024)(jmespath.compile)


def pick(path: str, data: Any) -> Any:
    """What `path` finds in `data`, or None, also when the data has a shape the path cannot handle."""
    try:
        return _compile(path).search(data)
    except (JMESPathError, TypeError):
        return None


def holds(condition: str, data: Any) -> bool:
    """Whether a condition is true by JMESPath's rule, under which 0 is true."""
    value = pick(condition, data)
    return value is not False and value not in (None, "", [], {})


def check_path(path: str) -> None:
    """Raises ValueError unless `path` is an expression. For `__post_init__` of a struct."""
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"A path is at most {MAX_PATH_LENGTH} characters long.")
    try:
        _compile(path)
    except (JMESPathError, RecursionError) as error:
        raise ValueError(
            f'“{path}” is not a JMESPath expression. Quote names with spaces: fields."Job Title"'
        ) from error


def validate_path(path: str) -> None:
    with as_validation_error():
        check_path(path)
