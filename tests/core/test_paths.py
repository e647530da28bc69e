import pytest
from django.core.exceptions import ValidationError

from core.connections.paths import validate_path


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ('status == "Accepted"', "'Accepted' in single quotes"),
        ('paid && fields."Ticket Type" != "Press"', "'Press' in single quotes"),
        ('"Accepted" == status', "'Accepted' in single quotes"),
        ('email != ""', "'' in single quotes"),
        ("status == Accepted", "'Accepted' in single quotes"),
        ('contains(tags, "vip")', "'vip' in single quotes"),
        ('contains(["Accepted"], status)', "'Accepted' in single quotes"),
        ('answers[?title == "Team size"].value | [0]', "'Team size' in single quotes"),
        ("paid == true", "`true` in backticks"),
        ("seats > 1", "seats > `1`"),
    ],
)
def test_a_value_that_would_be_read_as_a_field_is_refused(path, advice):
    with pytest.raises(ValidationError) as refusal:
        validate_path(path)

    assert advice in refusal.value.message


@pytest.mark.parametrize(
    "path",
    [
        "\"Job Title\" == 'Buyer'",
        "contains(['a', 'b'], \"Job Title\")",
        "created != updated",
        "CreatedDate != Modified",
        '"Job Title" != null',
        'fields."Paid On" > @."Due On"',
        "items[1:3]",
    ],
)
def test_a_field_may_be_compared(path):
    assert validate_path(path) is None
