from django.core.management import call_command
from django.db import connection

from sentinel.models import Campaign
from tests.upgrade.databases import connected_to, database, load_release

ANNOUNCE = """
UPDATE sentinel_watchedworkflow SET threshold = '20/10m';
INSERT INTO sentinel_campaign (workflow_id, name, "limit", starts_at, ends_at)
VALUES ('1650000001', 'Launch', 1000, now(), now() + interval '2 hours')
"""


def test_a_campaign_keeps_the_window_that_its_workflow_had(django_db_modify_db_settings, django_db_blocker):
    with database("announced") as name, django_db_blocker.unblock():
        load_release(name)
        with connected_to(name):
            with connection.cursor() as cursor:
                cursor.execute(ANNOUNCE)

            call_command("migrate", "sentinel", verbosity=0)

            assert str(Campaign.objects.get().threshold) == "1000/10m"
