from datetime import timedelta

from console.verify import selectors, services
from core.work.progress import Progress
from core.work.queues import Queue
from core.work.runner import Slice, work


@work(
    services.WORK,
    label="Testing the HubSpot account",
    queue=Queue.URGENT,  # It times a release, which a backlog of bulk work would delay.
    sweep=timedelta(seconds=5),
    lease=timedelta(minutes=2),
    subjects=selectors.unfinished,
)
def advance(time_slice: Slice) -> Progress:
    return services.advance(test_id=time_slice.subject, renew=time_slice.renew)
