"""How a cloud call can fail. What is `Failed` is retried with back-off, and what is `Refused` at the next check.

The texts end up in an APIScheme's status, so the same failure always reads the same: no request ids and no times.
They are raised `from None`, because an SDK's own exception can quote a credential and causes are kept in histories.
"""

import re

from perdure import Failed, Refused


class CloudError(Exception):
    """A call failed. This never means that what it asked for is absent."""


class Passing(CloudError, Failed):
    """Throttled, timed out or a server error, even after a few quick retries."""


class Unanswered(Passing):
    """The cloud did not say what became of the request. A write may have landed, or may still land."""


class ChangedMeanwhile(CloudError, Failed):
    """The change does not fit what the zone holds, and was not applied. Read again and decide again."""


class ZoneGone(CloudError, Failed):
    """The zone does not exist (any more)."""


class NeedsPerson(CloudError, Refused):
    """Denied, out of quota or rejected as invalid. Trying again soon will not help."""


class BadConfiguration(CloudError, Refused):
    """The cluster's description, the credentials or the installation cannot be used."""


class NoLongerWanted(CloudError, Failed):
    """The caller withdrew a change before an attempt was sent."""


def error_code(value: object) -> str:
    """A server's short name for an error, or nothing if it sent something else, such as a sentence."""
    return value if isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w.]{0,63}", value, re.ASCII) else ""


def passing(text: str, status: int, code: str) -> Passing:
    """Of the server errors, only the cloud's own "unavailable" says that it has not taken the request on."""
    declined = status == 503 and bool(code)
    return Unanswered(text) if (status == 408 or status >= 500) and not declined else Passing(text)
