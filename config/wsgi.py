import gc
import io
import os
import time
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse

from console.metrics.traffic import Tally

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

# Machines call these. They prove themselves on every request and have no use for sessions or CSRF.
MACHINE_PATHS = ("/hubspot/", "/api/", "/vendors/", "/healthz", "/metrics")


class HandlerWithoutMiddleware(WSGIHandler):
    tally = Tally()

    def get_response(self, request: HttpRequest) -> HttpResponseBase:
        started = time.perf_counter()
        response = super().get_response(request)
        # The pattern, not the path: a callback's path holds its secret.
        route = f"/{request.resolver_match.route}" if request.resolver_match else "unknown"
        self.tally.add(route=route, status=response.status_code, seconds=time.perf_counter() - started)
        return response

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Any:
        if not environ.get("CONTENT_LENGTH"):
            # Django would take a chunked body for an empty one. One byte too many earns the usual 413.
            body = environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
            environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return super().__call__(environ, start_response)


for_people = get_wsgi_application()
for_machines = HandlerWithoutMiddleware()

# Load every view before the first request. None of that is garbage, and walking it would pause requests.
reverse("admin:index")
gc.freeze()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    handler = for_machines if environ["PATH_INFO"].startswith(MACHINE_PATHS) else for_people
    return handler(environ, start_response)
