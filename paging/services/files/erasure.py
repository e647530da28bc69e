from paging.models import FileImport, FilePart
from paging.rules.files.records import without
from paging.services.files import states
from portal.mentions import Mentions


def erase_from_files(found: Mentions) -> None:
    """Called with the live runs locked. An upload's bytes are checked as they are read."""
    waiting = FileImport.objects.filter(pk__in=FilePart.objects.values("file"))
    for file in waiting.order_by("pk").select_for_update(no_key=True):
        is_touched = False
        for pk in found.likely_in(file.parts.all(), ["lines"]).values_list("pk", flat=True):
            for lines in file.parts.filter(pk=pk).values_list("lines", flat=True):
                if (kept := without(found, lines, headings=file.headings)) != lines:
                    is_touched = bool(file.parts.filter(pk=pk).update(lines=kept))
        if is_touched and file.state in file.UNDECIDED:
            states.start_afresh(file)
            file.save()
    found.blank_in(FileImport.objects.all(), ["name", "sheet", "problem", "forecast"])
