"""A Slack incoming webhook."""

import math
from typing import NamedTuple

from sandbox.service import Service
from sandbox.wire import Reply, Request, text_reply
from sandbox.world import World

WEBHOOK_PATH = "/services/T0SANDBOX/B0SANDBOX/sandbox-webhook-secret"


class Message(NamedTuple):
    at: float
    text: str


class Slack(Service):
    prefix = "/slack"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(10, 10)]  # About one a second, with short bursts allowed.
        self.messages: list[Message] = []
        self.is_archived = False
        self.route("POST", WEBHOOK_PATH, self._post)

    @property
    def webhook_url(self) -> str:
        return self.url + WEBHOOK_PATH

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]

    def too_many_requests(self, wait: float) -> Reply:
        return text_reply("rate_limited", 429, {"Retry-After": str(math.ceil(wait))})

    def error(self, status: int, message: str) -> Reply:
        return text_reply("invalid_payload" if status == 400 else "no_service", status)

    def _post(self, request: Request) -> Reply:
        if self.is_archived:
            return text_reply("channel_is_archived", 410)
        text = dict(request.json).get("text")
        if not text:
            return text_reply("no_text", 400)
        self.messages.append(Message(request.at, text))
        return text_reply("ok")
