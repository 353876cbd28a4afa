"""Turns botocore's exceptions into ours."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions
from botocore.parsers import ResponseParserError

from .causes import tls_fault
from .errors import ChangedMeanwhile, CloudError, NeedsPerson, Passing, Unanswered, ZoneGone, error_code, passing

_PASSING = {
    "IDPCommunicationError",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestTimeout",
    "Throttling",
    "ThrottlingException",
}
# Only these messages are passed on. They describe the change; others can name a session, a key or a time.
_EXPLAINED = {"InvalidChangeBatch", "InvalidInput"}


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Raise whatever the SDK raises as a `CloudError` whose text starts with `action`."""
    try:
        yield
    except exceptions.ClientError as error:
        raise _from_reply(action, error) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        who = " from the proxy" if isinstance(error, exceptions.ProxyConnectionError) else ""
        raise tls_fault(action, error, "AWS_CA_BUNDLE") or Unanswered(f"{action}: no answer{who}") from None
    except (ResponseParserError, KeyError):  # The parser raises the second for XML that is not from AWS.
        raise Unanswered(f"{action}: the answer is unreadable") from None
    except exceptions.CredentialRetrievalError:
        raise Passing(f"{action}: the credentials could not be fetched") from None
    except (exceptions.BotoCoreError, OSError, RuntimeError, ValueError) as error:
        # The last three come from credential providers: an unreadable token file, a token that stays expired.
        if isinstance(error, OSError) and error.filename:
            raise NeedsPerson(f"{action}: the file {error.filename} cannot be read: {error.strerror}") from None
        raise NeedsPerson(f"{action}: the AWS SDK raised {type(error).__name__}") from None


def _from_reply(action: str, error: exceptions.ClientError) -> CloudError:
    details = error.response.get("Error", {})
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = error_code(details.get("Code"))
    text = f"{action}: {code or f'HTTP {status}'}"
    if code in _EXPLAINED and (message := details.get("Message")):
        text += ": " + "".join(c if c.isprintable() else " " for c in message[:300])
    if code in _PASSING or status in (408, 429) or status >= 500:
        return passing(text, status, code)
    if code == "InvalidChangeBatch":
        return ChangedMeanwhile(text)
    if code == "NoSuchHostedZone":
        return ZoneGone(text)
    return NeedsPerson(text)
