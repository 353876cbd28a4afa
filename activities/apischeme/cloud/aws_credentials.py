"""Who we are on AWS: the identity in the Secret or, if there is no Secret, the one that the SDK finds."""

import configparser
import functools
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import botocore.loaders
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import CredentialResolver, Credentials, DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError

from perdure import conceal

from .aws_errors import translated
from .causes import read_token
from .errors import BadConfiguration, Passing, Unanswered
from .interface import CONNECT_TIMEOUT, READ_TIMEOUT

_KEYS = ("aws_access_key_id", "aws_secret_access_key")

# Parsing the service models is most of the cost of a client, so they outlive a change of credentials.
_models = functools.cache(botocore.loaders.create_loader)


class Account:
    """Makes clients that act as one identity. Credentials are held in memory only."""

    def __init__(self, region: str, secret: Mapping[str, bytes] | None, source: str) -> None:
        self._session = botocore.session.Session()
        self._session.register_component("data_loader", _models())
        self._session.set_config_variable("region", region)
        # The SDK must not retry: it would send a change again without asking whether it is still wanted.
        retries = {"mode": "standard", "total_max_attempts": 1}
        self._session.set_default_client_config(
            Config(connect_timeout=CONNECT_TIMEOUT, read_timeout=READ_TIMEOUT, retries=retries)
        )
        if secret is not None:
            credentials = self._from_secret(secret, source)
            only = SimpleNamespace(METHOD="secret", load=lambda: credentials)
            self._session.register_component("credential_provider", CredentialResolver([only]))
        with translated("loading AWS credentials"):
            self._credentials = self._session.get_credentials()
        if self._credentials is None:
            raise BadConfiguration(f"{source} does not exist, and the AWS SDK found no other credentials")

    def client(self, service: str, **config: Any) -> Any:
        """A botocore client. Unlike the client, this method is not thread-safe."""
        try:
            return self._session.create_client(service, config=Config(**config))
        except BotoCoreError as error:
            raise BadConfiguration(f"the AWS SDK's own settings are unusable: {type(error).__name__}") from None
        except ValueError:
            raise BadConfiguration(
                f"AWS_ENDPOINT_URL, the endpoint for {service} or another setting of the AWS SDK is not valid"
            ) from None

    def refresh(self) -> None:
        """Renew temporary credentials if they are due, so that the next call is sent without delay."""
        try:
            with translated("loading AWS credentials"):
                self._credentials.get_frozen_credentials()
        except Unanswered as error:  # Not the next call, which was never sent.
            raise Passing(error.message) from None

    def _from_secret(self, secret: Mapping[str, bytes], source: str) -> Any:
        if not secret.get("credentials", b"").strip():
            keys = {key: secret.get(key, b"").decode(errors="replace").strip() for key in _KEYS}
            return _static(keys, f"{source} has no key credentials, and")
        source = f"key credentials of {source}"
        profile = _default_profile(secret["credentials"], source)
        if "credential_process" in profile:
            raise BadConfiguration(f"{source} sets credential_process, but a Secret may not run a program")
        if "role_arn" not in profile:
            return _static(profile, f"{source} has no role_arn, and")
        if "web_identity_token_file" not in profile:
            raise BadConfiguration(f"{source} has a role_arn but no web_identity_token_file")
        sts = self.client("sts", signature_version=UNSIGNED)
        return DeferredRefreshableCredentials(functools.partial(_assume_role, sts, profile), "web-identity")


def _default_profile(text: bytes, source: str) -> dict[str, str]:
    """Parsed here because the SDK wants a file, and would obey all of it: programs to run, endpoints to call."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text.decode("utf-8-sig"))
    except (configparser.Error, UnicodeDecodeError):
        raise BadConfiguration(f"{source} is not an AWS shared config file") from None
    sections = [parser[name] for name in ("default", "profile default") if name in parser]
    if not sections:
        raise BadConfiguration(f"{source} has no profile named default")
    return {key: value for section in sections for key, value in section.items() if value}


def _static(values: Mapping[str, str], problem: str) -> Any:
    if lacking := [key for key in _KEYS if not values.get(key)]:
        raise BadConfiguration(f"{problem} lacks {' and '.join(lacking)}")
    for key in (*_KEYS, "aws_session_token"):
        conceal(values.get(key, ""))  # Reading the Secret concealed a config file only as a whole.
        if not re.fullmatch(r"[!-~]*", values.get(key, "")):
            raise BadConfiguration(f"{problem} its {key} has spaces or characters that are not ASCII")
    return Credentials(*(values[key] for key in _KEYS), values.get("aws_session_token"))


def _assume_role(sts: Any, profile: Mapping[str, str]) -> dict[str, str]:
    token = read_token(profile["web_identity_token_file"])
    with translated("sts:AssumeRoleWithWebIdentity"):
        granted = sts.assume_role_with_web_identity(
            RoleArn=profile["role_arn"],
            RoleSessionName=profile.get("role_session_name", "perdure"),
            WebIdentityToken=token,
        )["Credentials"]
    return {
        "access_key": granted["AccessKeyId"],
        "secret_key": granted["SecretAccessKey"],
        "token": granted["SessionToken"],
        "expiry_time": granted["Expiration"].isoformat(),
    }
