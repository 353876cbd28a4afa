"""Which proxy leads to a server, by Go's rules, which are not those of Python or curl."""

from __future__ import annotations

import os
import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from perdure.base.redaction import conceal

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_WITH_PORT = re.compile(r"\[(.*)\]:([^:]*)|([^:]*):([^:]*)")


def from_environment(server: URL) -> URL | None:
    name = f"{server.scheme.upper()}_PROXY"
    proxy = _variable(name)
    if not proxy or is_loopback(server) or any(_exempts(each, server) for each in _variable("NO_PROXY").split(",")):
        return None
    return parse(proxy if "://" in proxy else f"http://{proxy}", name)


def parse(text: str, source: str) -> URL:
    try:
        proxy = URL(text)
    except ValueError:
        proxy = URL()
    if proxy.scheme not in _PORTS or not proxy.host:  # not quoted, since it may hold a password
        raise ValueError(f"{source} is not an http, https or socks5 URL")
    if proxy.scheme.startswith("socks") and not f"{proxy.user}{proxy.password}".isascii():
        raise ValueError(f"the user and password in {source} must be ASCII for a SOCKS proxy")
    conceal(proxy.password or "")
    return proxy.with_port(proxy.port or _PORTS[proxy.scheme])


def is_loopback(server: URL) -> bool:
    address = _ip(server.raw_host or "")
    return address.is_loopback if address else server.raw_host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, server: URL) -> bool:
    entry, host = entry.strip().lower(), server.raw_host or ""
    address = _ip(host)
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if parts := _WITH_PORT.fullmatch(entry):
        entry, port = parts[1] or parts[3] or "", parts[2] or parts[4]
        if port and port != str(server.port):
            return False
    if address or not entry:
        return address is not None and address == _ip(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
