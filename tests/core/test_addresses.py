import pytest

from core.connections.hosts import check_service_url, is_forbidden_address, origin


@pytest.mark.parametrize("host", ["169.254.169.254", "fe80::1", "::ffff:169.254.0.1", "fd00:ec2::254"])
def test_link_local_and_metadata_addresses_are_forbidden(host):
    assert is_forbidden_address(host)


@pytest.mark.parametrize("host", ["127.0.0.1", "10.0.0.8", "::1", "api.example.com"])
def test_a_teams_own_network_is_allowed(host):
    assert not is_forbidden_address(host)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://169.254.169.254/latest", "link-local"),
        ("file:///etc/passwd", "starts with https"),
        ("api.example.com", "starts with https"),
        ("https://key:secret@example.com", "credentials"),
        ("https://example.com:port", "not a URL"),
    ],
)
def test_unfit_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(ValueError, match=cause):
        check_service_url(url)


def test_origin_is_scheme_host_and_port():
    assert origin("https://A.example/x") == origin("https://a.example:443/y")
    assert origin("https://a.example") != origin("http://a.example")
