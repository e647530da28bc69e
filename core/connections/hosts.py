"""Where requests may go."""

from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

# Cloud metadata services that sit outside the link-local ranges.
_METADATA = (ip_network("fd00:ec2::/32"), ip_network("100.100.100.200/32"))


def is_forbidden_address(host: str) -> bool:
    """True for a link-local or metadata address, where a cloud machine hands out its credentials."""
    try:
        address = ip_address(host)
    except ValueError:
        return False  # A name: what it resolves to is checked when connecting.
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return address.is_link_local or any(address in network for network in _METADATA)


def origin(url: str) -> tuple[str, str, int]:
    """Scheme, host and port. Raises ValueError for a malformed URL."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def check_service_url(url: str) -> None:
    """Raises ValueError, saying why, unless an administrator may point a vendor or source at `url`."""
    try:
        scheme, host, _ = origin(url)
    except ValueError as error:
        raise ValueError(f"This is not a URL: {error}.") from error
    if scheme not in ("http", "https") or not host or not url.isprintable() or " " in url:
        raise ValueError("Type a full URL that starts with https:// or http://.")
    if urlsplit(url).username is not None:
        raise ValueError("Keep credentials out of the URL; there is a field for the key.")
    if is_forbidden_address(host):
        raise ValueError(f"{host} is a link-local or metadata address, which Spillway never calls.")
