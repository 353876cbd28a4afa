"""Perdure takes the proxy that kubectl takes."""

import pytest
from yarl import URL

from perdure.kube import proxies
from perdure.objects.errors import Untrusted
from tests.kube.pki import issue, lab_authority

FAR = {"server": "https://cluster.invalid:6443", "tls_server_name": "localhost"}


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_the_proxy_of_the_kubeconfig_is_used_with_its_password(both, cluster, relays, tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    tls = issue("proxy", lab_authority(cluster), host="localhost").serving(tmp_path) if scheme == "https" else None
    port = relays.socks_proxy("ann:p@ss/word") if scheme == "socks5" else relays.http_proxy("ann:p@ss/word", tls)
    both.write(proxy_url=f"{scheme}://ann:p%40ss%2Fword@localhost:{port}", **FAR)
    assert both.user()["username"] == "admin"
    assert relays.asked == ["cluster.invalid:6443"] * 3


def test_the_certificate_is_checked_behind_a_socks_proxy(both, relays):
    both.write(proxy_url=f"socks5://127.0.0.1:{relays.socks_proxy()}", server=FAR["server"])
    assert isinstance(both.refusal(), Untrusted)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("fault", ["away", "refuses"])
def test_an_error_names_the_proxy_without_its_password(both, relays, closed_address, scheme, fault):
    start = relays.socks_proxy if scheme == "socks5" else relays.http_proxy
    address = closed_address if fault == "away" else f"127.0.0.1:{start('ann:right')}"
    both.write(proxy_url=f"{scheme}://ann:wrong@{address}", **FAR)
    assert f"the proxy {scheme}://{address}" in (text := str(both.refusal()))
    assert ("the tunnel was refused" in text) == (fault == "refuses")
    assert "wrong" not in text


@pytest.mark.parametrize(
    ("start", "cause"),
    [("ftp://ann:a", "is not an http, https or socks5 URL"), ("socks5://ann:%C3%B6", "must be ASCII")],
)
def test_a_proxy_that_cannot_be_used_is_refused(both, closed_address, start, cause):
    both.write(proxy_url=f"{start}@{closed_address}")
    assert cause in str(both.refusal())


# The unspecified address leads to this machine, and yet is not exempt as loopback is.
@pytest.mark.parametrize(
    ("host", "env", "proxied"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "https_proxy": "http://{closed}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "", "https_proxy": "http://{proxy}"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, False),
        ("127.0.0.1", {"HTTPS_PROXY": "{proxy}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a.invalid, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "10.0.0.0/8", "no_proxy": "*"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "no_proxy": "[::ffff:0:0]:{port}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:1"}, True),
    ],
)
def test_the_variables_mean_what_they_mean_to_kubectl(both, relays, closed_address, monkeypatch, host, env, proxied):
    port = relays.plain()
    words = {"proxy": f"127.0.0.1:{relays.http_proxy()}", "closed": closed_address, "port": port}
    for name, value in env.items():
        monkeypatch.setenv(name, value.format(**words))
    both.write(server=f"https://{host}:{port}", tls_server_name="localhost")
    both.user()
    assert len(relays.asked) == (3 if proxied else 0)


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("10.96.0.1/12", "10.100.0.1", "10.112.0.1"),
        ("fd00::/8", "[fd00::1]", "[fe00::1]"),
        ("FD00:0::1", "[fd00::1]:6443", "[fd00::2]"),
        ("[fd00::1]:6443", "[fd00::1]:6443", "[fd00::1]"),
        ("corp.invalid", "corp.invalid", "notcorp.invalid"),
        ("Corp.invalid", "API.corp.invalid", "corp.invalid.test"),
        (".corp.invalid", "api.corp.invalid", "corp.invalid"),
        ("*.corp.invalid", "api.corp.invalid", "corp.invalid"),
        ("corp.invalid:443", "corp.invalid", "corp.invalid:6443"),
        (",10.0.0.0/99,:443,.0.1", "127.8.0.1", "10.0.0.1"),
    ],
)
def test_an_entry_of_no_proxy_exempts_what_it_names(monkeypatch, entry, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", entry)
    assert proxies.from_environment(URL(f"https://{exempt}")) is None
    assert proxies.from_environment(URL(f"https://{proxied}")) == URL("socks5://proxy.invalid:1080")
