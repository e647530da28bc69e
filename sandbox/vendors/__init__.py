from sandbox.vendors.immediate import Apollo, Hunter, PeopleDataLabs
from sandbox.vendors.queued import AsyncQueue, Dropcontact, FullEnrich

__all__ = ["Apollo", "AsyncQueue", "Dropcontact", "FullEnrich", "Hunter", "PeopleDataLabs"]
