import pytest
from django.core.exceptions import ValidationError

from core.configuration.fields import StructField
from core.connections.request_templates import RequestTemplate


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ('{"body": {"a": [null]}}', "instead of writing null"),
        ('{"body": {"a": NaN}}', "cannot be stored"),
        (r'{"path": "/\u0000"}', "NUL"),
        ('{"body": ' + "[" * 20 + "]" * 20 + "}", "more than 20 levels"),
        ('{"pth": "/"}', "unknown field `pth`"),
        ('{"path": "jobs"}', "must start with a slash"),
    ],
)
def test_json_that_could_not_be_stored_sent_or_exported_is_refused(typed, message):
    with pytest.raises(ValidationError, match=message):
        StructField(schema=RequestTemplate, verbose_name="request").formfield().clean(typed)
