"""Tells a Temporal that is away from one that says no, and from a mistake in the settings."""

from __future__ import annotations

import re

from temporalio.service import RPCStatusCode

from perdure.base.errors import UsageError
from perdure.base.redaction import redact

_DENIALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_WRONG_SERVER = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.UNIMPLEMENTED,
)

# While it connects, the SDK gives its errors only as the text of nested Rust values.
_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_ANSWER = re.compile(rf"Status \{{ code: (\w+),(?: message: {_QUOTED},)?.* source: None \}}")
_CODES = {code.name.title().replace("_", ""): code for code in RPCStatusCode}
_MISTAKES = {
    "KeyMismatch": "the client certificate and its key do not belong together",
    "CertificateParseError": "a certificate's file is not valid PEM",
    "PrivateKeyParseError": "the client key's file is not valid PEM",
    "InvalidContentType": "it does not speak TLS",
    "FRAME_SIZE_ERROR": "it does not speak gRPC, or only over TLS",
}
_MISTAKE = re.compile(
    r"certificate|corrupt message|fatal alert: (?!InternalError)|Invalid ?(Uri|Config|Header|DnsName)", re.I
)


class Away(Exception):
    """Temporal does not answer."""


class Denied(UsageError):
    """Temporal answers, and says no."""


class NoNamespace(Denied):
    """Temporal answers, but has no such namespace."""


def of_answer(where: str, code: RPCStatusCode, words: str, to: str = "") -> Away | Denied:
    words = redact(words) or code.name
    if code in _DENIALS:
        return Denied(f"{where} refuses access{to}: {words} (check the API key or the client certificate)")
    if code in _WRONG_SERVER:
        return Denied(f"{where} refuses the request: {words} (check the address)")
    return Away(f"{where} is unreachable ({words})")


def of_connecting(where: str, error: Exception) -> Away | UsageError:
    text = str(error)
    if answer := _ANSWER.search(text):
        return of_answer(where, _CODES.get(answer[1], RPCStatusCode.UNKNOWN), _unescaped(answer[2] or ""))
    known = next((meaning for sign, meaning in _MISTAKES.items() if sign in text), "")
    cause = known or redact(_innermost(text))
    if known or isinstance(error, ValueError) or _MISTAKE.search(text):
        return UsageError(f"cannot connect to {where}: {cause}; check the TLS settings and the address")
    if "after connection" in text:  # a balancer with nothing behind it does the same
        cause = "it hung up, as it also would for want of TLS or of the right client certificate"
    return Away(f"{where} is unreachable ({cause})")


def _innermost(text: str) -> str:
    """The last quoted text is the cause, except for a certificate's fault."""
    quoted = re.findall(_QUOTED, text)
    if quoted and "InvalidCertificate" not in text:
        return _unescaped(quoted[-1])
    return text.rpartition("error: ")[2].strip(" })")


def _unescaped(quoted: str) -> str:
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], quoted)
