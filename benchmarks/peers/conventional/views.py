import base64
import hmac
import json
from collections.abc import Callable
from datetime import timedelta

import limits
import redis
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from benchmarks.peers.conventional.models import Execution, Gate, Suppression
from benchmarks.peers.conventional.settings import env

REDIS_URL = env.str("REDIS_URL")
counters = redis.Redis.from_url(REDIS_URL)
windows = limits.strategies.MovingWindowRateLimiter(limits.storage.RedisStorage(f"redis+{REDIS_URL}"))


def moving_window(gate: Gate) -> bool:
    return windows.hit(limits.RateLimitItemPerHour(gate.hourly_cap), gate.key)


def read_then_write(gate: Gate) -> bool:
    sent = int(counters.get(gate.key) or 0)
    return sent < gate.hourly_cap and bool(counters.set(gate.key, sent + 1, ex=3600))


COUNTERS: dict[str, Callable[[Gate], bool]] = {
    each.__name__: each for each in (moving_window, read_then_write)
}
takes_a_slot = COUNTERS[env.str("PEER_COUNTER", "moving_window")]


def decide(*, callback_id: str, key: str, contact_id: str, email: str) -> dict[str, str]:
    gate = Gate.objects.get(key=key)
    execution = Execution.objects.filter(callback_id=callback_id).first()
    if execution is None:
        week_ago = timezone.now() - timedelta(days=7)
        sends = Execution.objects.filter(contact_id=contact_id, reason="ok", created_at__gte=week_ago)
        if Suppression.objects.filter(email=email.lower()).exists():
            reason = "suppressed"
        elif sends.count() >= 4:
            reason = "frequency_capped"
        else:
            reason = "ok" if takes_a_slot(gate) else "rate_limited"
        execution = Execution.objects.create(
            callback_id=callback_id, gate=gate, contact_id=contact_id, email=email, reason=reason
        )
    return {"proceed": str(execution.reason == "ok").lower(), "reason": execution.reason}


@csrf_exempt
def action(request: HttpRequest) -> HttpResponse:
    timestamp = request.headers["X-HubSpot-Request-Timestamp"]
    message = f"POST{request.build_absolute_uri()}".encode() + request.body + timestamp.encode()
    expected = base64.b64encode(hmac.digest(env.str("HUBSPOT_CLIENT_SECRET").encode(), message, "sha256"))
    if not hmac.compare_digest(expected.decode(), request.headers["X-HubSpot-Signature-v3"]):
        return HttpResponse(status=401)
    body = json.loads(request.body)
    outputs = decide(
        callback_id=body["callbackId"],
        key=body["inputFields"]["gate"],
        contact_id=str(body["object"]["objectId"]),
        email=body["object"]["properties"]["email"],
    )
    return JsonResponse({"outputFields": outputs})


@csrf_exempt
def api(request: HttpRequest) -> HttpResponse:
    if not hmac.compare_digest(request.headers["Authorization"], f"Bearer {env.str('SPILLWAY_API_KEY')}"):
        return HttpResponse(status=401)
    body = json.loads(request.body)
    return JsonResponse(
        decide(
            callback_id=body["execution_id"],
            key=body["gate"],
            contact_id=body["contact_id"],
            email=body["email"],
        )
    )


urlpatterns = [path("hubspot/gate", action), path("api/gate", api)]
