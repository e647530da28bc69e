from datetime import timedelta

from django.db.models import Sum
from django.utils import timezone

from core.connections.client import Client
from enrichment.models import Usage, Vendor
from enrichment.services import backfills, claims, driver, reading, sweep, writing
from portal import executions

AT_ONCE = timedelta(0)


def call_vendors():
    """Make the calls that are due now, as a worker would."""
    sweep.find_work(now=timezone.now())
    backfills.read_lists()
    reading.read_contacts()
    for vendor_id in Vendor.objects.values_list("pk", flat=True):
        driver.drive(vendor_id=vendor_id, patience=AT_ONCE)


def write():
    writing.write_results(linger=AT_ONCE)


def drain(sandbox):
    """Do everything that is due now: call, take the callbacks, write, and let waiting workflows go on."""
    call_vendors()
    sandbox.settle()
    write()
    executions.complete_due()
    sandbox.settle()


def call_and_stall(vendor):
    """A worker that makes its call, and then stops before it has recorded the answer."""
    [call] = claims.claim(vendor=vendor, most=1).calls
    return call, driver.make_call(Client(vendor), vendor, call)


def credits_spent():
    return Usage.objects.aggregate(total=Sum("credits"))["total"]
