from django.utils import timezone

from paging.services import calls
from portal.calls import Answer, Call
from portal.endpoints import api_call, workflow_action


def _start_import(call: Call) -> Answer:
    return calls.answer(call=call, now=timezone.now())


import_action = workflow_action(key="source")(_start_import)
import_api = api_call(key="source", needs_contact=False)(_start_import)
