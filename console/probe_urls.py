"""What load balancers and monitoring ask."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from console import health
from portal.endpoints import json_response


@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    problems = {problem.part: problem.detail for problem in health.problems()}
    return json_response({"healthy": not problems, "problems": problems}, status=503 if problems else 200)


urlpatterns = [path("healthz", healthz, name="healthz")]
