import pytest

from core.configuration.fields import Unreadable
from core.connections.client import Client, Request
from core.connections.credentials import Auth
from core.connections.request_templates import RequestTemplate
from core.connections.response_rules import Outcome
from paging.models import Source
from sandbox import faults

REGISTRANTS = RequestTemplate(path="/events/{{event_id}}/registrants")


@pytest.fixture
def connect(sandbox):
    def client(secret=sandbox.events.api_key, **auth):
        events = sandbox.events
        events.auth = auth.get("type", "bearer")
        if events.auth == "oauth2":
            auth["token_url"] = f"{events.url}/oauth/token"
        source = Source(base_url=events.url, client_id=events.client_id, secret=secret, auth=Auth(**auth))
        return Client(source)

    return client


def call(client):
    return client.call(client.build(REGISTRANTS, {"event_id": "1042"}), patience=0)


@pytest.mark.parametrize(
    "auth",
    [
        {"type": "bearer"},
        {"type": "header", "name": "X-Api-Key"},
        {"type": "query", "name": "api_key"},
        {"type": "basic"},
        {"type": "oauth2"},
        {"type": "oauth2", "client_auth": "body"},
    ],
    ids=str,
)
def test_each_sign_in_method_tells_a_good_key_from_a_bad_one(connect, auth):
    assert call(connect(**auth)).outcome is Outcome.OK
    assert call(connect("a-wrong-key", **auth)).outcome is Outcome.AUTH


def test_an_access_token_is_shared_until_it_is_refused(sandbox, connect):
    outcomes = [call(connect(type="oauth2")).outcome for _ in range(2)]
    assert len(sandbox.events.calls("/oauth/token")) == 1

    sandbox.events.expire_access_tokens()
    outcomes.append(call(connect(type="oauth2")).outcome)

    assert outcomes == [Outcome.OK] * 3
    assert len(sandbox.events.calls("/oauth/token")) == 2


def test_a_token_outage_is_passing_and_the_call_never_left(sandbox, connect):
    sandbox.events.fail(faults.server_error(), path="/oauth/token")

    answer = call(connect(type="oauth2"))

    assert (answer.outcome, answer.may_have_landed) == (Outcome.RETRY, False)


def test_the_key_never_goes_to_another_origin(sandbox, connect):
    answer = connect().call(Request("GET", f"{sandbox.events.foreign_url}/events/1042/registrants"))

    assert answer.outcome is Outcome.FAIL
    assert sandbox.events.requests == []


def test_a_429_pauses_every_client_of_that_service(sandbox, connect):
    sandbox.events.fail(faults.rate_limited("60"))

    answers = [call(connect()) for _ in range(2)]

    assert [answer.outcome for answer in answers] == [Outcome.RATE_LIMITED] * 2
    assert len(sandbox.events.requests) == 1


def test_an_error_that_quotes_the_key_is_shown_without_it(sandbox, connect):
    sandbox.events.fail(faults.answer(400, {"error": f"Bad key {sandbox.events.api_key}"}))

    answer = call(connect())

    assert answer.reason == 'HTTP 400: {"error":"Bad key [secret]"}'
    assert answer.body == {"error": "Bad key [secret]"}


def test_a_key_that_cannot_be_decrypted_is_named_as_the_cause(sandbox, connect):
    answer = call(connect(Unreadable.of("ciphertext")))

    assert (answer.outcome, sandbox.events.requests) == (Outcome.AUTH, [])
    assert "SECRET_KEY" in answer.reason
