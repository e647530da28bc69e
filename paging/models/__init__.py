from paging.models.calls import CountedCall
from paging.models.feeds import Feed, Imported, Link
from paging.models.files import FileChunk, FileImport, FileKey, FilePart
from paging.models.runs import PageMark, Row, Run
from paging.models.sources import Source, SourceMapping

__all__ = [
    "CountedCall",
    "Feed",
    "FileChunk",
    "FileImport",
    "FileKey",
    "FilePart",
    "Imported",
    "Link",
    "PageMark",
    "Row",
    "Run",
    "Source",
    "SourceMapping",
]
