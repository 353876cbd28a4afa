"""Faults on our own side of a call, which both SDKs report as if the cloud had not answered."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path

from .errors import CloudError, NeedsPerson, Unanswered


def tls_fault(action: str, error: BaseException, variable: str) -> CloudError | None:
    """The error to raise if TLS was the cause. `variable` is the one that gives this SDK its CAs."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return NeedsPerson(
                f"{action}: the server's certificate is not trusted ({cause.verify_message.removesuffix('.')}). "
                f"If a proxy or a private CA issued it, set {variable} to a file with that CA"
            )
    if (bundle := os.environ.get(variable)) and not _has_certificates(bundle):
        return NeedsPerson(f"{action}: {variable} is {bundle}, which is not a readable file of PEM certificates")
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        return Unanswered(f"{action}: the TLS connection failed")
    return None


def read_token(path: str) -> str:
    """The token that proves who we are. Read it each time, since the kubelet replaces it."""
    try:
        if token := Path(path).read_text().strip():
            return token
        problem = "is empty"
    except FileNotFoundError:
        problem = "does not exist"
    except (OSError, ValueError):
        problem = "cannot be read"
    raise NeedsPerson(f"the token file {path} {problem}: mount a projected service-account token there")


def _has_certificates(bundle: str) -> bool:
    try:
        place = {"capath" if Path(bundle).is_dir() else "cafile": bundle}
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(**place)
    except OSError:
        return False
    return True


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
