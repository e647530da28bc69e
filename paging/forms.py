"""What makes a source valid, in the admin and in `spillway apply`."""

from collections.abc import Collection
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.utils import timezone

from core.configuration.forms import ConnectionForm, PairsField
from core.configuration.validation import as_validation_error
from paging.rules import objects, schedules, variables
from paging.rules.files.headings import folded


class SourceForm(ConnectionForm):
    variables = PairsField(
        help_text="One name = value on each line. A workflow can pass its own values in their place."
    )

    def clean_object_type(self) -> str:
        with as_validation_error():
            return objects.object_type(self.cleaned_data["object_type"])

    def clean_id_property(self) -> str:
        return self.cleaned_data["id_property"].lower()

    def clean_schedule(self) -> str:
        schedule = " ".join(self.cleaned_data["schedule"].split())
        if schedule:
            with as_validation_error():
                schedules.next_time(schedule, after=timezone.now(), zone=ZoneInfo("UTC"))
        return schedule

    def clean_initial_since(self) -> Any:
        moment = self.cleaned_data["initial_since"]
        if moment and not 1970 <= moment.year <= timezone.now().year:
            raise ValidationError("Give a time between 1970 and now.")
        return moment and moment.astimezone(UTC)

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if self.errors:
            return data
        if data["id_property"] == "email" and data["object_type"] != objects.CONTACTS:
            self.add_error("id_property", "Only contacts are matched on email. Name a unique property.")
        names = variables.names_in(request=data["request"], headers=data["headers"], auth=data["auth"])
        if unused := sorted(data["variables"].keys() - names):
            self.add_error("variables", f"The request has no {{{{{unused[0]}}}}} to fill in.")
        elif data["schedule"]:
            try:
                variables.resolve(names=names, defaults=data["variables"], given={})
            except ValueError as error:
                self.add_error("variables", f"{error} A schedule has no other way to get one.")
        return data


class FileSourceForm(ConnectionForm):
    def clean_object_type(self) -> str:
        with as_validation_error():
            kind = objects.object_type(self.cleaned_data["object_type"])
        if kind not in objects.USUAL_MATCH:
            raise ValidationError("A file lists contacts or companies.")
        return kind

    def clean_headings(self) -> list[str]:
        headings = self.cleaned_data["headings"]
        if not headings or len(folded(headings)) < len(headings):
            raise ValidationError("List the file's headings, each once.")
        return headings

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if not self.errors and data["id_property"] == "email" and data["object_type"] != objects.CONTACTS:
            self.add_error("id_property", "Match companies on domain, or on a unique property.")
        return data


def check_match_is_mapped(id_property: str, mapped: Collection[str]) -> None:
    if id_property not in mapped:
        raise ValidationError(f"Map a field to {id_property}: records are matched on it.")
