"""Perdure trusts the servers that kubectl trusts, and no others."""

import pytest

from perdure.objects.errors import Untrusted
from tests.kube.clients import encoded
from tests.kube.pki import issue

ROOT = issue("root", ca=True)
DEPARTMENT = issue("department", ROOT, ca=True)
SERVER = issue("server", DEPARTMENT, host="api.corp.invalid")


@pytest.fixture
def company(both, cluster, relays, tmp_path):
    def write(authorities, server=SERVER, **fields):
        port = relays.front(server.serving(tmp_path, DEPARTMENT), cluster.ca)
        fields = {"tls_server_name": "api.corp.invalid", "certificate_authority_data": encoded(authorities)} | fields
        both.write(server=f"https://127.0.0.1:{port}", **fields)

    return write


@pytest.mark.parametrize("anchor", [ROOT, DEPARTMENT, SERVER], ids=["root", "intermediate", "leaf"])
def test_any_certificate_of_the_file_is_an_anchor(both, company, anchor):
    broken = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    company("# Főtanúsítvány\n".encode() + broken + anchor.certificate)
    assert both.user()["username"] == "admin"


@pytest.mark.parametrize(
    "change",
    [
        {"authorities": issue("sibling", ROOT, ca=True).certificate},
        {"tls_server_name": "other.corp.invalid"},
        {"server": issue("api.corp.invalid", DEPARTMENT)},
    ],
    ids=["another authority", "another name", "only a common name"],
)
def test_other_certificates_are_not_trusted(both, company, change):
    company(**{"authorities": ROOT.certificate} | change)
    assert isinstance(both.refusal(), Untrusted)


def test_without_an_authority_the_systems_are_trusted(both, company, tmp_path, monkeypatch):
    company(b"")
    assert isinstance(both.refusal(), Untrusted)
    (tmp_path / "system.pem").write_bytes(DEPARTMENT.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    assert both.user()["username"] == "admin"


def test_verification_is_skipped_only_if_no_authority_is_given(both, company):
    company(b"", insecure_skip_tls_verify=True)
    assert both.user()["username"] == "admin"
    company(ROOT.certificate, insecure_skip_tls_verify=True)
    assert "both a certificate-authority and insecure-skip-tls-verify" in str(both.refusal())


def test_an_authority_that_is_no_certificate_is_named(both, company):
    company(b"text")
    assert "holds no certificate" in str(both.refusal())
