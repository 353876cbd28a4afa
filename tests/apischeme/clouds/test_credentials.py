import json
import logging
import os
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from activities.apischeme.cloud import BadConfiguration, Connector, NeedsPerson, Passing
from tests.apischeme.clouds.aws_stub import access_key
from tests.apischeme.clouds.cluster import AWS, GCP, NAME
from tests.support import ROOT

ROLE = "arn:aws:iam::123456789012:role/ingress"
STS = "AssumeRoleWithWebIdentity"
KEYS = "aws_access_key_id = AKIDFILE\naws_secret_access_key = hush%\n"
JSON = "service_account.json"


def failure(error, cause, action):
    """Check the error, and that nothing secret would be printed with it. Every secret here contains `hush`."""
    with pytest.raises(error, match=cause) as caught:
        action()
    printed = traceback.format_exception(type(caught.value), caught.value.with_traceback(None), None)
    assert "hush" not in "".join(printed)


def aws_caller(aws, cloud):
    cloud.zones()
    return access_key(aws.calls[-1])


def gcp_caller(gcp, cloud):
    cloud.survey(NAME)
    return gcp.caller(gcp.calls[-1])


@pytest.fixture
def ambient(aws, monkeypatch):
    aws.keys.add("AKIDAMBIENT")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDAMBIENT")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ambient")


@pytest.fixture
def token(tmp_path):
    path = tmp_path / "token"
    path.write_text("hush-one")
    return path


def web_identity(token):
    return {"credentials": f"[default]\nrole_arn = {ROLE}\nweb_identity_token_file = {token}\n".encode()}


def federated(gcp, source):
    info = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{gcp.url}/token",
        "credential_source": source,
    }
    return {JSON: json.dumps(info).encode()}


def test_aws_sources_in_order(aws, ambient):
    aws.keys.add("AKIDFILE")
    connector, keys = Connector(), aws.secret()
    for secret, caller in [
        (None, "AKIDAMBIENT"),
        (keys, "AKIDFIRST"),
        (keys | {"credentials": b"", "aws_access_key_id": b"AKIDFIRST\n"}, "AKIDFIRST"),
        (keys | {"credentials": f"[profile default]\n{KEYS}".encode()}, "AKIDFILE"),
        ({"credentials": f"[default]\n{KEYS}aws_session_token = hush-session\n".encode()}, "AKIDFILE"),
    ]:
        assert aws_caller(aws, connector.connect(AWS, secret)) == caller
    assert aws.calls[-1].headers["X-Amz-Security-Token"] == "hush-session"


def test_aws_web_identity_follows_its_token_file(aws, ambient, token):
    aws.web_tokens = {"hush-one"}
    aws.session_lifetime = timedelta(minutes=1)
    cloud = Connector().connect(AWS, web_identity(token))
    assert aws_caller(aws, cloud).startswith("ASIA")
    assert aws.called(STS)[0].query["RoleArn"] == ROLE

    aws.web_tokens = {"hush-two"}
    failure(NeedsPerson, f"sts:{STS}: InvalidIdentityToken", cloud.zones)
    token.unlink()
    failure(NeedsPerson, f"token file {token} does not exist", cloud.zones)
    token.write_text("\n")
    failure(NeedsPerson, f"token file {token} is empty", cloud.zones)
    token.write_text("hush-two\n")
    aws.fail(STS, 503, "ServiceUnavailable")
    failure(Passing, STS, cloud.zones)
    aws.heal()
    aws.session_lifetime = timedelta(hours=1)
    assert aws_caller(aws, cloud) == aws_caller(aws, cloud) == f"ASIA{len(aws.called(STS))}"


def test_aws_chain_assumes_a_role_at_the_same_endpoint(aws, token, monkeypatch):
    aws.web_tokens = {"hush-one"}
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    assert aws_caller(aws, Connector().connect(AWS, None)) == "ASIA1"
    token.unlink()
    failure(NeedsPerson, f"{token} cannot be read: No such file", Connector().connect(AWS, None).zones)


def test_aws_chain_is_read_again_after_a_rejection(aws, tmp_path, monkeypatch):
    path, connector = tmp_path / "credentials", Connector()
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    failure(BadConfiguration, "found no other credentials", lambda: connector.connect(AWS, None))
    path.write_text(f"[default]\n{KEYS}")
    failure(NeedsPerson, "InvalidClientTokenId$", connector.connect(AWS, None).zones)
    path.write_text(f"[default]\n{KEYS.replace('AKIDFILE', 'AKIDFIRST')}")
    assert aws_caller(aws, connector.connect(AWS, None)) == "AKIDFIRST"


@pytest.mark.parametrize(
    ("secret", "cause"),
    [
        ({}, "lacks aws_access_key_id and aws_secret_access_key"),
        ({"aws_access_key_id": b"hush"}, "lacks aws_secret_access_key"),
        ({"aws_access_key_id": b"hush\nhush", "aws_secret_access_key": b"hush"}, "aws_access_key_id has spaces"),
        ({"credentials": KEYS.encode()}, "not an AWS shared config file"),
        ({"credentials": b"\xffhush"}, "not an AWS shared config file"),
        ({"credentials": f"[other]\n{KEYS}".encode()}, "no profile named default"),
        ({"credentials": b"[default]\nregion = us-east-1"}, "lacks aws_access_key_id"),
        ({"credentials": f"[default]\n{KEYS}role_arn = {ROLE}".encode()}, "no web_identity_token_file"),
        ({"credentials": b"[default]\ncredential_process = echo hush"}, "may not run a program"),
    ],
)
def test_a_bad_aws_secret_is_no_reason_to_act_as_somebody_else(aws, ambient, secret, cause):
    failure(BadConfiguration, cause, lambda: Connector().connect(AWS, secret))
    assert aws.calls == []


def test_a_bad_aws_endpoint_is_named(aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a url")
    failure(BadConfiguration, "AWS_ENDPOINT_URL", lambda: Connector().connect(AWS, aws.secret()))


def test_clients_last_as_long_as_their_inputs(aws, gcp):
    connector = Connector()
    with ThreadPoolExecutor() as pool:
        (first,) = set(pool.map(lambda _: connector.connect(AWS, aws.secret()), range(4)))
    assert connector.connect(AWS, aws.secret()) is first
    assert aws_caller(aws, connector.connect(AWS, aws.secret("AKIDSECOND"))) == "AKIDSECOND"
    connector.connect(replace(AWS, region="eu-west-1"), aws.secret("AKIDSECOND")).find_balancer(
        {"metadata": {"uid": "1"}}
    )
    assert "/eu-west-1/" in aws.calls[-1].headers["Authorization"]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda secret: connector.connect(GCP, secret).survey(NAME), [gcp.secret()] * 4))
    assert len(gcp.called("token")) == 1
    assert gcp_caller(gcp, connector.connect(GCP, gcp.secret("second"))) == "second"


def test_gcp_project(gcp):
    def project(cluster, key):
        return Connector().connect(replace(GCP, project=cluster), gcp.secret(project_id=key)).zones()[0][0].project

    assert project("cluster", "key") == "key"
    assert project("cluster", None) == "cluster"
    failure(BadConfiguration, "name no project", lambda: project("", None))


def test_gcp_workload_identity_follows_its_token_file(gcp, token):
    gcp.identities, gcp.token_lifetime = {"hush-one"}, 1
    cloud = Connector().connect(GCP, federated(gcp, {"file": str(token)}))
    assert gcp_caller(gcp, cloud) == "hush-one"
    gcp.identities = {"hush-two"}
    failure(NeedsPerson, "invalid_grant$", lambda: cloud.survey(NAME))
    token.unlink()
    failure(NeedsPerson, f"token file {token} does not exist", lambda: cloud.survey(NAME))
    token.write_text("hush-two")
    assert gcp_caller(gcp, cloud) == "hush-two"


def test_gcp_application_default_credentials(gcp, tmp_path, monkeypatch):
    path = tmp_path / "key.json"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    failure(BadConfiguration, f"in the file {path}", lambda: Connector().connect(GCP, None))
    path.write_bytes(gcp.secret("ambient", project_id="elsewhere")[JSON])
    cloud = Connector().connect(GCP, None)
    assert (gcp_caller(gcp, cloud), cloud.survey(NAME).missing) == ("ambient", ())

    for secret, cause in [
        ({}, "lacks the key service_account.json"),
        ({JSON: b'{"private_key": "hush'}, "not a JSON object"),
        ({JSON: b'["hush"]'}, "not a JSON object"),
        ({JSON: b'{"type": "hush"}'}, "must be of type"),
        ({JSON: b'{"type": "service_account"}'}, "not a valid service_account"),
        (gcp.secret(private_key="hush"), "not a valid service_account"),
        (federated(gcp, {"executable": {"command": "echo hush"}}), "not a program"),
        (federated(gcp, {"url": gcp.url}), "not a program or a URL"),
    ]:
        failure(BadConfiguration, cause, lambda secret=secret: Connector().connect(GCP, secret))


def test_gcp_token_failures(gcp):
    connector, secret = Connector(), gcp.secret()

    def survey():
        return connector.connect(GCP, secret).survey(NAME)

    gcp.fail("token", 503, "backendError", times=3)
    failure(Passing, "token service is unavailable", survey)
    gcp.fail("token", 400, "invalid_grant", times=1)
    failure(NeedsPerson, "invalid_grant$", survey)
    survey()
    gcp.tokens.clear()
    failure(NeedsPerson, "HTTP 401", survey)
    assert len(survey().found) == 2


def test_credentials_leave_no_trace(aws, gcp, token, tmp_path, monkeypatch, caplog):
    aws.web_tokens = {"hush-one"}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    caplog.set_level(logging.DEBUG)
    environment, connector = dict(os.environ), Connector()
    for platform, secret in [(AWS, aws.secret()), (AWS, web_identity(token)), (GCP, gcp.secret("hush"))]:
        cloud = connector.connect(platform, secret)
        assert "hush" not in repr((cloud.survey(NAME), vars(cloud), vars(connector)))
    assert "hush" not in caplog.text
    assert dict(os.environ) == environment
    assert list(tmp_path.iterdir()) == [token]


def test_missing_extras_and_default_credentials_are_named():
    script = """
import sys
from activities.apischeme.cloud import BadConfiguration, Connector
from tests.apischeme.clouds.cluster import AWS, GCP

def connect(platform):
    try:
        Connector().connect(platform, None)
    except BadConfiguration as error:
        print(error)

assert not {"botocore", "google.auth"} & set(sys.modules)
sys.modules.update({"botocore": None, "google.auth": None})
connect(AWS)
connect(GCP)
del sys.modules["google.auth"]
connect(GCP)
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    no_aws, no_gcp, no_default = output.stdout.splitlines()
    assert no_aws.endswith("pip install 'perdure[aws]'")
    assert no_gcp.endswith("pip install 'perdure[gcp]'")
    assert no_default.endswith("no usable Application Default Credentials")
