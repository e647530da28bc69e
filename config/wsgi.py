import os
from collections.abc import Iterable
from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

# Machines call these. They prove themselves on every request and have no use for sessions or CSRF.
MACHINE_PATHS = ("/hubspot/", "/api/", "/vendors/", "/healthz", "/metrics")


class HandlerWithoutMiddleware(WSGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


for_people = get_wsgi_application()
for_machines = HandlerWithoutMiddleware()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    handler = for_machines if environ["PATH_INFO"].startswith(MACHINE_PATHS) else for_people
    return handler(environ, start_response)
