"""The first vectors are the ones that HubSpot publishes."""

from dataclasses import replace

import pytest

from portal.signatures import SignedRequest, is_genuine, sign_v2, sign_v3

SECRET = "yyyyyyyy-yyyy-yyyy-yyyy-yyyyyyyyyyyy"
URL = "https://www.example.com/webhook_uri"
SIGNED_AT = 1693657560000
V3 = SignedRequest(
    "POST",
    URL,
    b"{'example_field':'example_value'}",
    v3="K36dawei4A+QBNolUOqo7s91KQDWQ5MXZ/QufNYuk/Y=",
    timestamp=str(SIGNED_AT),
)


@pytest.mark.parametrize(
    ("method", "body", "signature"),
    [
        ("GET", b"", "eee2dddcc73c94d699f5e395f4b9d454a069a6855fbfa152e91e88823087200e"),
        (
            "POST",
            b'{"example_field":"example_value"}',
            "9569219f8ba981ffa6f6f16aa0f48637d35d728c7e4d93d0d52efaa512af7900",
        ),
    ],
)
def test_published_v2_vectors(method, body, signature):
    assert is_genuine(SignedRequest(method, URL, body, v2=signature), [SECRET], now_ms=0)


def test_published_v3_vector():
    assert is_genuine(V3, [SECRET], now_ms=SIGNED_AT)


def test_v3_decodes_only_the_listed_escapes():
    url = "https://ops.example.com/hook?e=a%40b.co&n=x%20y"

    signature = sign_v3(
        "test-secret", method="POST", url=url, body='{"name":"Zoë"}'.encode(), timestamp="1798848000000"
    )

    assert signature == "RFemIiB4neu1XudjMAKFBqoaW0uZgdqBxR8x9kBm26g="


@pytest.mark.parametrize("skew", [300_001, -300_001])
def test_old_and_future_timestamps_are_refused(skew):
    assert not is_genuine(V3, [SECRET], now_ms=SIGNED_AT + skew)


def test_a_bad_v3_does_not_fall_back_to_a_good_v2():
    request = replace(V3, v3="wrong", v2=sign_v2(SECRET, method="POST", url=URL, body=V3.body))

    assert not is_genuine(request, [SECRET], now_ms=SIGNED_AT)


def test_both_secrets_are_valid_during_a_rotation():
    assert is_genuine(V3, ["the new one", SECRET], now_ms=SIGNED_AT)


def test_with_no_secret_nothing_is_genuine():
    request = SignedRequest("POST", URL, b"", v2=sign_v2("", method="POST", url=URL, body=b""))

    assert not is_genuine(request, [], now_ms=0)
