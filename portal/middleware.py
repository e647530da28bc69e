from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from portal.models import Account

GetResponse = Callable[[HttpRequest], HttpResponse]


def account_time_zone(get_response: GetResponse) -> GetResponse:
    """Pages show, and forms read, times in the HubSpot account's zone."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with timezone.override(Account.load().zone):
            return get_response(request)

    return middleware
