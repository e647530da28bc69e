"""A feature reduced to its use of `portal`: every call waits an hour for the subject that it names."""

from datetime import timedelta

from django.urls import path
from django.utils import timezone

from config import urls
from core.db.locks import Lock
from portal import executions
from portal.endpoints import api_call, workflow_action

decided = []


def decide(calls):
    decided.extend(calls)
    return [executions.FirstAnswer({"status": "waiting"}, call.key, timedelta(hours=1)) for call in calls]


def answer(call):
    return executions.record(
        kind="import", under=Lock.IMPORT_CALLS, calls=[call], decide=decide, now=timezone.now()
    )[0]


urlpatterns = [
    path("hubspot/import", workflow_action(key="source")(answer)),
    path("api/import", api_call(key="source")(answer)),
    *urls.urlpatterns,
]
