from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect

from paging.admin.rows import as_refusal
from paging.services import sampling, writing
from portal.picker.view import Picker


class SourcePicker(Picker):
    has_filters = True
    created_by_a_run = (writing.REGISTRATION_STATUS,)

    @property
    def object_type(self) -> str:  # type: ignore[override]
        return self.row.object_type

    @property
    def required(self) -> str:  # type: ignore[override]
        return self.row.id_property

    def sample(self) -> list[Any]:
        with as_refusal():
            return sampling.sample(source=self.row)

    def without_erased(self, records: list[Any]) -> list[Any]:
        with as_refusal():
            return sampling.without_erased(source=self.row, records=super().without_erased(records))

    def saved(self) -> HttpResponse:
        return redirect("admin:paging_source_preview", self.row.pk)
