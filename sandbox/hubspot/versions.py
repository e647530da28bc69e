"""APIs that HubSpot withdraws, and the dated ones that an account may offer in their place."""

from dataclasses import replace

from sandbox.hubspot import replies
from sandbox.wire import Refused, Reply, Request

WORKFLOWS = "/automation/v4"
ENROLLMENT_TOTALS = "/automation/v3"
EMAIL_EVENTS = "/email/public/v1"
WORKFLOWS_BETA = "/automation/2026-09-beta"  # The only successor in HubSpot's specification.


class Versions:
    def __init__(self) -> None:
        self._withdrawn: dict[str, Reply] = {}
        self._successors: dict[str, str] = {}

    def withdraw(self, prefix: str, *, answer: Reply | None = None, successor: str = "") -> None:
        """How a withdrawn API answers is not documented. Unless told, it is with a plain 404."""
        self._withdrawn[prefix] = answer or replies.error(404, "Resource not found")
        if successor:
            self._successors[successor] = prefix

    def restore(self) -> None:
        self._withdrawn.clear()
        self._successors.clear()

    def routed(self, request: Request) -> Request:
        """The request under the prefix that its handler knows. Raises Refused."""
        for successor, prefix in self._successors.items():
            if request.path.startswith(f"{successor}/"):
                return replace(request, path=prefix + request.path.removeprefix(successor))
        for prefix, answer in self._withdrawn.items():
            if request.path.startswith(f"{prefix}/"):
                raise Refused(replace(answer, headers={}))
        return request
