"""What to try when an API turns down a first request."""

from core.connections.client import Answer
from core.connections.response_rules import Outcome

_SIGN_IN = (
    "Copy the key again, and check that it may read these records. If the API's documentation says "
    "where the key goes, choose that under Sign-in."
)
_REQUEST = (
    "The API wants something that the request lacks. Compare the address with an example in its "
    "documentation. Headers and a POST's values go under More options."
)
_BY_STATUS = {
    400: _REQUEST,
    404: "Check the address. It should list the records, as in https://api.example.com/v1/contacts.",
    405: "If the API's documentation says that this address lists records on a POST, choose that under "
    "More options.",
    422: _REQUEST,
}


def what_to_try(answer: Answer) -> str:
    reply = answer.reply
    if answer.outcome is Outcome.RATE_LIMITED:
        return f"Wait {max(answer.wait, 1):.0f} s, then try again."
    if answer.outcome is Outcome.AUTH:
        return _SIGN_IN
    if answer.outcome is Outcome.QUOTA:
        return "Check your plan with this service."
    if reply is None:
        return "Check the address, and that Spillway's server can reach it."
    if 300 <= reply.status < 400:
        return (
            "The address leads on to another, where the key is not sent. Check https, www and a final slash."
        )
    if reply.is_success:
        return "This is not JSON. Give the API's address from its documentation, not that of a web page."
    if reply.status >= 500:
        return "The fault is on the API's side. Try again in a few minutes."
    return _BY_STATUS.get(reply.status, _REQUEST)
