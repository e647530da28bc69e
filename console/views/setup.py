from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from console.setup import checklist, contents, downloads, hubspot_checks, project
from console.setup.actions import ACTIONS
from console.setup.snippets import snippets_for
from console.views.pages import page
from core import audit
from core.alerts.delivery import DeliveryFailed, post_to_slack
from core.models import Heartbeat
from enrichment.services.plans import PROPERTIES
from portal import properties, scopes
from portal.client import HubSpotError
from portal.models import Account


def setup(request: HttpRequest) -> HttpResponse:
    code = [(action, snippets_for(action=action, public_url=settings.PUBLIC_URL)) for action in ACTIONS]
    return page(
        request,
        "console/setup/page.html",
        "Setup",
        code=code,
        public_url=settings.PUBLIC_URL,
        callers=scopes.TICKED,
        chosen_callers=contents.last_calling_types(),
        has_api_key=bool(settings.SPILLWAY_API_KEYS),
    )


def show_checklist(request: HttpRequest) -> HttpResponse:
    """Loaded into the page, so that a slow HubSpot does not hold up the instructions."""
    checks = checklist.run(now=timezone.now())
    done = sum(check.level == "success" for check in checks)
    return render(request, "console/setup/checklist.html", {"checks": checks, "done": done})


@require_POST
def download_project(request: HttpRequest) -> HttpResponse:
    ticked = request.POST.getlist("records")
    planned = contents.plan(calling_types=[kind for kind in scopes.TICKED if kind in ticked])
    downloads.record(planned, now=timezone.now())
    headers = {"Content-Disposition": content_disposition_header(True, f"{project.NAME}.zip")}
    return HttpResponse(project.archive(planned), content_type="application/zip", headers=headers)


@require_POST
def send_slack_test(request: HttpRequest) -> HttpResponse:
    try:
        if not settings.SLACK_WEBHOOK_URL:
            raise DeliveryFailed("SLACK_WEBHOOK_URL is not set.")
        post_to_slack(
            title="Test from Spillway", detail="Alerts will arrive here.", link=reverse("console:setup")
        )
    except DeliveryFailed as failure:
        Heartbeat.objects.filter(name=checklist.slack_heartbeat()).delete()
        messages.error(request, f"The test message was not delivered. {failure}")
    else:
        Heartbeat.touch(checklist.slack_heartbeat())
        messages.success(request, "Slack accepted the test message. Look for it in your channel.")
    return redirect("console:setup")


@require_POST
def create_properties(request: HttpRequest) -> HttpResponse:
    try:
        properties.ensure(hubspot_checks.client(), "contacts", PROPERTIES)
    except HubSpotError as error:
        messages.error(request, f"The properties were not created. {error}")
    else:
        audit.record(Account.load(), "Created Spillway's contact properties in HubSpot")
        messages.success(request, "The properties are in HubSpot, in the group Spillway.")
    return redirect("console:setup")
