from paging.models.calls import CountedCall
from paging.models.feeds import Feed, Imported, Link
from paging.models.runs import PageMark, Row, Run
from paging.models.sources import Source, SourceMapping

__all__ = ["CountedCall", "Feed", "Imported", "Link", "PageMark", "Row", "Run", "Source", "SourceMapping"]
