"""Short cuts past the work that a page would repeat."""

from collections.abc import Iterable
from copy import copy
from functools import cache
from inspect import ismethod
from typing import Any

from django.contrib.admin import ModelAdmin
from django.db.models import Model
from django.forms import CheckboxInput
from django.forms.renderers import DjangoTemplates
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from unfold.views import ChangeList


class FormRenderer(DjangoTemplates):
    """Writes checkboxes without their three templates. Unfold renders two for each row."""

    def render(self, template_name: str, context: dict[str, Any], request: HttpRequest | None = None) -> str:
        if template_name != CheckboxInput.template_name:
            return super().render(template_name, context, request)
        widget = context["widget"]
        value = {} if widget["value"] is None else {"value": widget["value"]}
        attributes = {"type": widget["type"], "name": widget["name"], **value, **widget["attrs"]}
        written = (
            (name if value is True else format_html('{}="{}"', name, value),)
            for name, value in attributes.items()
            if value is not False
        )
        return format_html("<input {}>", format_html_join(" ", "{}", written))


class QuickChangeList(ChangeList):
    """Adds the list's filters to each row's link. Django would resolve every link again to do that."""

    preserved_filters: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._query, self.preserved_filters = self.preserved_filters, ""

    def url_for_result(self, result: Model) -> str:
        return "?".join(filter(None, [super().url_for_result(result), self._query]))


def remembering(model_admin: ModelAdmin[Any], fields: Iterable[Any]) -> ModelAdmin[Any]:
    """A copy for one page, which works out each of these fields once. Unfold asks five times."""
    for_page = copy(model_admin)
    for name in map(str, fields):
        if ismethod(method := getattr(model_admin, name, None)):
            setattr(for_page, name, cache(method))
    return for_page
