"""Where a test of the account can quote HubSpot, and so mention anyone."""

from console.verify.models import Line, SelfTest
from portal.mentions import FreeText

FREE_TEXT: FreeText = [
    # Until it is done, a test needs the ids of its own contacts, even if HubSpot reports them deleted.
    (SelfTest.objects.filter(state=SelfTest.State.DONE), ["notes"]),
    (SelfTest.objects.all(), ["cleaning_problem"]),
    (Line.objects.all(), ["detail", "advice"]),
]
