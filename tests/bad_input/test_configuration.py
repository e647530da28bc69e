import tomllib

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from console import configuration
from core.configuration.sections import ConfigurationError
from tests.bad_input import documents
from tests.bad_input.poison import Raw, as_toml, damaged, replaced, spoilt


@pytest.fixture
def every_key(sandbox):
    """The example with all its defaults written out, as `spillway export` gives it."""
    configuration.apply(documents.configuration(sandbox))
    return tomllib.loads(configuration.export())


@pytest.fixture
def check(stored):
    """Applies a file, which is either refused by name and without a trace, or exports as a sound one."""

    @transaction.atomic
    def apply(content):
        before = stored()
        try:
            configuration.apply(configuration.read(content))
        except ConfigurationError as error:
            assert error.problems and all(error.problems)
            assert stored() == before
        else:
            assert configuration.apply(configuration.read(configuration.export().encode())) == []
        transaction.set_rollback(True)

    return apply


def test_a_spoilt_value_is_applied_or_named(every_key, check):
    @given(st.one_of(spoilt({name: section}) for name, section in every_key.items()))
    def apply(document):
        check(as_toml(document))

    apply()


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("submit",), "text"),
        (("poll",), {}),
        (("submit", "body", "reference"), Raw("nan")),
        (("submit", "body", "reference"), Raw("[" * 300 + "]" * 300)),
    ],
    ids=["text for a table", "empty table", "not a number", "deep nesting"],
)
def test_a_spoilt_request_template_is_applied_or_named(every_key, check, place, value):
    check(as_toml({"vendor": [replaced(every_key["vendor"][0], place, value)]}))


def test_a_damaged_file_is_applied_or_named(sandbox, check):
    @settings(max_examples=20)
    @given(damaged(as_toml(documents.configuration(sandbox))))
    def apply(content):
        check(content)

    apply()


def test_an_oversized_file_is_refused(tmp_path):
    path = tmp_path / "spillway.toml"
    path.write_bytes(b"#" * (configuration.MAX_BYTES + 1))

    with pytest.raises(CommandError, match="larger than 1 MB"):
        call_command("apply", path)
