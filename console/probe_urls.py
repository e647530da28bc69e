"""What load balancers and monitoring ask."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from console import health
from console.metrics import page
from portal import callers
from portal.endpoints import json_response


@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    problems = {problem.part: problem.detail for problem in health.problems()}
    return json_response({"healthy": not problems, "problems": problems}, status=503 if problems else 200)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        callers.check_api_key(request)
    except callers.Unauthorized as error:
        return json_response({"error": str(error)}, status=401)
    return HttpResponse(page.render(), content_type=CONTENT_TYPE_PLAIN_0_0_4)


urlpatterns = [path("healthz", healthz, name="healthz"), path("metrics", metrics, name="metrics")]
