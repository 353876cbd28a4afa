import os
import socket
from types import SimpleNamespace

import pytest

from activities.apischeme.cloud import interface
from tests.apischeme.clouds.aws_stub import AwsStub
from tests.apischeme.clouds.gcp_stub import GcpStub
from tests.apischeme.clouds.loopback import OFFLINE


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No credentials from outside, and no way out of loopback."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "REQUESTS_CA_", "CURL_CA_")):
            monkeypatch.delenv(name)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    resolve, strays = socket.getaddrinfo, []

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert strays == []


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The providers' back-off pauses, noted instead of slept."""
    noted = []
    monkeypatch.setattr(interface, "time", SimpleNamespace(sleep=noted.append, monotonic=lambda: 0))
    return noted


def point_at(stub, monkeypatch):
    for name, value in stub.env.items() - OFFLINE.items():  # Leaves the other cloud's endpoint alone.
        monkeypatch.setenv(name, value)


@pytest.fixture
def aws(monkeypatch):
    with AwsStub() as stub:
        point_at(stub, monkeypatch)
        stub.private = stub.add_zone("blue.fleet.example.", private=True)
        stub.public = stub.add_zone("fleet.example.")
        yield stub


@pytest.fixture
def gcp(monkeypatch):
    with GcpStub() as stub:
        point_at(stub, monkeypatch)
        stub.add_zone("inner", "blue.fleet.example.")
        stub.add_zone("outer", "fleet.example.")
        yield stub
