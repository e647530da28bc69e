import io
import tomllib
from datetime import timedelta

import pytest
from auditlog.models import LogEntry
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from core.connections.presets import presets_for
from enrichment.models import Vendor
from paging.models import Source
from throttling.models import Gate

pytestmark = pytest.mark.usefixtures("sandbox")

VENDOR = """
[[vendor]]
key = "acme"
preset = "async-queue"
base_url = "http://127.0.0.1:1/vendor"
secret_env = "ACME_API_KEY"
"""
EVERYTHING = f"""
[account]
caps = ["20,000 per day"]
frequency_cap = "3/7d"
api_limit = "190/10s"

[[gate]]
key = "nurture"
caps = ["500/1h", "5000/1d"]
pace = "even"
max_hold = "10d"

[[workflow]]
id = "1650000001"
threshold = "50/5m"
on_breach = "turn_off"
{VENDOR}
mappings = [{{ path = "company.name", property = "company", overwrite = true }}]

[[source]]
key = "registrants"
base_url = "http://127.0.0.1:1/events-api"
secret_env = "EVENTS_API_KEY"
schedule = "0 6 * * *"
variables = {{ event_id = "1042" }}
request = {{ path = "/events/{{{{event_id}}}}/registrants", query = {{ limit = 100 }} }}
records = "items"
paging = {{ style = "token", next = "next", param = "cursor" }}
mappings = [{{ path = "email", property = "email" }}]
"""


def export():
    output = io.StringIO()
    call_command("export", stdout=output)
    return output.getvalue()


def every_preset():
    return "".join(
        f'[[{model._meta.model_name}]]\nkey = "{name}"\npreset = "{name}"\nsecret_env = "ACME_API_KEY"\n'
        f'base_url = "http://127.0.0.1:1"\n'
        for model in (Vendor, Source)
        for name in presets_for(model)
    )


@pytest.mark.parametrize("toml", [EVERYTHING, every_preset()], ids=["each section", "each preset"])
def test_an_export_rebuilds_the_same_configuration_in_an_empty_database(configure, toml):
    with transaction.atomic():
        configure(toml)
        exported = export()
        transaction.set_rollback(True)
    assert export() != exported

    configure(exported)

    assert export() == exported


def test_applying_again_changes_nothing(configure, capsys):
    configure(EVERYTHING)
    entries = LogEntry.objects.count()
    capsys.readouterr()

    configure(EVERYTHING)
    configure(export())

    assert capsys.readouterr().out == "Nothing to change.\n" * 2
    assert LogEntry.objects.count() == entries


def test_a_key_that_is_left_out_keeps_its_stored_value(configure):
    configure(EVERYTHING)

    configure('[[gate]]\nkey = "nurture"\ncaps = "100 an hour"')

    assert (str(Gate.objects.get().caps), Gate.objects.get().max_hold) == ("100/1h", timedelta(days=10))


def test_keys_and_choices_are_understood_in_any_letter_case(configure):
    for _ in range(2):
        configure('[[gate]]\nkey = " Nurture "\npace = "Even"' + VENDOR.replace('"acme"', '"ACME"'))

    assert Gate.objects.values_list("key", "pace").get() == ("nurture", "even")
    assert Vendor.objects.get().key == "acme"


def test_an_empty_file_is_refused(configure):
    with pytest.raises(CommandError, match="holds no settings"):
        configure("")


def test_a_secret_is_encrypted_and_only_its_name_is_exported(sandbox, configure):
    configure(VENDOR)

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT v::text FROM enrichment_vendor v UNION SELECT l::text FROM auditlog_logentry l"
        )
        stored = str(cursor.fetchall())

    assert Vendor.objects.get().secret == sandbox.vendor.api_key
    assert sandbox.vendor.api_key not in stored + export()
    assert tomllib.loads(export())["vendor"][0]["secret_env"] == "ACME_API_KEY"


def test_the_stored_key_does_not_follow_a_change_of_address(configure):
    configure(VENDOR)

    with pytest.raises(CommandError, match="enter the key again"):
        configure('[[vendor]]\nkey = "acme"\nbase_url = "http://127.0.0.1:2/vendor"')


def test_a_stored_key_outlives_a_save_under_the_wrong_secret_key(sandbox, configure, settings):
    configure(VENDOR)
    right, settings.SECRET_KEY = settings.SECRET_KEY, "the-wrong-one"

    configure('[[vendor]]\nkey = "acme"\nmax_concurrency = 3')
    with pytest.raises(CommandError, match="enter the key again"):
        configure('[[vendor]]\nkey = "acme"\nbase_url = "http://127.0.0.1:2/vendor"')
    settings.SECRET_KEY = right

    assert Vendor.objects.values_list("secret", "max_concurrency").get() == (sandbox.vendor.api_key, 3)


def test_a_replacement_may_hold_an_equals_sign(configure):
    configure(
        VENDOR + 'mappings = [{ path = "a", property = "b", value_map = { ">=500" = "big", "<=0" = "" } }]'
    )

    assert Vendor.objects.get().mappings.get().value_map == {">=500": "big", "<=0": ""}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ('[[gate]]\nkey = "b"\ncap = ["5/1h"]', "gate “b”: cap: unknown key. Did you mean caps"),
        ('[[gate]]\nkey = "b"\ncaps = ["lots"]', "gate “b”: caps: .*lots"),
        ('[[gate]]\nkey = "b"\ncaps = 500', "gate “b”: caps: expected a list"),
        ('[[gate]]\nkey = "A"', "gate “a” is in the file 2 times"),
        ('[[gates]]\nkey = "b"', "Did you mean gate"),
        ('[workflow]\nid = "1"', r"Write \[\[workflow\]\]"),
        ('[[gate]]\nkey = "b"\npace = "slow"', "pace: “slow” is not one of burst, even"),
        ("[account]\napi_limit = ", "not valid TOML"),
        ("[account]\napi_limit = “5/1s”", "line 4.*left double quotation mark"),
        ('[account]\napi_limit =\N{NO-BREAK SPACE}"5/1s"', "line 4.*no-break space"),
        (VENDOR.replace("async-queue", "acme"), "preset: there is no “acme”"),
        (VENDOR.replace("ACME_API_KEY", "UNSET_KEY"), "UNSET_KEY is not set"),
        (VENDOR.replace("ACME_API_KEY", "HUBSPOT_TOKEN"), "Spillway's own secret"),
        (VENDOR.replace("ACME_API_KEY", "SPILLWAY_ADMIN_PASSWORD"), "Spillway's own secret"),
        (VENDOR + 'auth = { token_url = "http://[" }', "auth: This is not a URL"),
        (VENDOR + 'headers = { X-Api-Key = "typed-out" }', "X-Api-Key would hold a key in the open"),
        (VENDOR + 'poll = { path = "/{{job_id}}", query = { api_key = "k" } }', "poll: api_key would hold"),
        (VENDOR + 'mappings = [{ path = "a[", property = "b" }]', "mapping 1: path"),
    ],
    ids=lambda text: text[-30:],
)
def test_one_mistake_is_named_and_nothing_changes(configure, mistake, message):
    before = export()

    with pytest.raises(CommandError, match=message):
        configure(f'[[gate]]\nkey = "a"\n{mistake}')

    assert export() == before
