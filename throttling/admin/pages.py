from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.template.response import TemplateResponse

from core.admin import ConsoleAdmin


def require(is_allowed: bool) -> None:
    if not is_allowed:
        raise PermissionDenied


def render(admin: ConsoleAdmin, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
    """A page of its own, inside the console's frame."""
    frame = {**admin.admin_site.each_context(request), "opts": admin.opts}
    return TemplateResponse(request, template, frame | context)
