from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError


@contextmanager
def as_validation_error() -> Iterator[None]:
    """Lets a form or field use a parser that raises ValueError and knows nothing of Django."""
    try:
        yield
    except ValueError as error:
        raise ValidationError(str(error)) from error
