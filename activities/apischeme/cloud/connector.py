"""Builds the provider for a platform, and keeps it while its inputs stay the same."""

import hashlib
import logging
import os
import threading
from collections.abc import Mapping

from .errors import BadConfiguration
from .interface import Cloud
from .platform import SECRET_NAMESPACE, Platform

_SDK_PACKAGES = {"AWS": ("botocore",), "GCP": ("google", "requests", "cryptography")}
_SDK_LOGGERS = ("botocore", "google.auth", "google.oauth2")
_SDK_VARIABLES = ("AWS_", "CLOUDSDK_", "GOOGLE_")


class Connector:
    """Keep one for the life of the process, and call `connect` on every pass. Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fingerprint = b""
        self._cloud: Cloud | None = None

    def connect(self, platform: Platform, secret: Mapping[str, bytes] | None) -> Cloud:
        """The provider for these inputs. Blocks, and raises a `CloudError`.

        `secret` is the decoded data of the platform's Secret. Pass None only if that Secret is known not to exist:
        the SDK then looks for credentials of its own.
        """
        variables = sorted(item for item in os.environ.items() if item[0].startswith(_SDK_VARIABLES))
        inputs = (platform, None if secret is None else sorted(secret.items()), variables)
        fingerprint = hashlib.sha256(ascii(inputs).encode()).digest()
        with self._lock:
            if self._cloud is None or self._cloud.rejected or fingerprint != self._fingerprint:
                self._cloud = _build(platform, secret)
                self._fingerprint = fingerprint
            return self._cloud


def _build(platform: Platform, secret: Mapping[str, bytes] | None) -> Cloud:
    for name in _SDK_LOGGERS:
        # At debug level the SDKs log tokens, so they must not inherit it from the root logger.
        logging.getLogger(name).setLevel(logging.WARNING)
    source = f"Secret {SECRET_NAMESPACE}/{platform.secret_name}"
    try:
        if platform.type == "AWS":
            from . import aws, aws_credentials

            return aws.Aws(platform, aws_credentials.Account(platform.region, secret, source))
        from . import gcp, gcp_credentials

        return gcp.Gcp(platform, gcp_credentials.Account(platform.project, secret, source))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _SDK_PACKAGES[platform.type]:
            raise
        extra = platform.type.lower()
        raise BadConfiguration(
            f"the cluster runs on {platform.type}, but the extra '{extra}' is not installed: "
            f"pip install 'perdure[{extra}]'"
        ) from None
