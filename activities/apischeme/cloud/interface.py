"""What the steps may ask of a cloud, and the retrying that both providers share."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from .errors import NeedsPerson, NoLongerWanted, Passing, Unanswered, ZoneGone
from .platform import Platform
from .values import AtName, Balancer, NoBalancer, Record, Survey, Zone, status_targets

T = TypeVar("T")

StillWanted = Callable[[], bool]
"""Asked right before each attempt at a change is sent, after any wait. False raises `NoLongerWanted`."""

CONNECT_TIMEOUT = 3.0
READ_TIMEOUT = 5.0

# Enough to ride out a burst of throttling. Longer waits belong on Temporal's timers, where a signal can end them.
_BACKOFF_CEILINGS = (0.2, 0.6)
_RETRY_WINDOW = 2.0


class Cloud(ABC):
    """One account's balancers and zones.

    Methods block, are safe to call from several threads, and fail with a `CloudError`. Only `write` and `delete`
    change anything.
    """

    deleted_message: ClassVar[str]
    """What the status says of `NoBalancer.DELETED` on this cloud."""

    write_window: ClassVar[float]
    """For how many seconds after it was sent the cloud can still accept a request."""

    platform: Platform

    rejected = False
    """Whether a call has needed a person, who may since have replaced credentials that the SDK loaded itself."""

    @abstractmethod
    def find_balancer(self, service: Mapping[str, Any]) -> Balancer | NoBalancer:
        """The balancer that the cloud controller made for a Service."""

    @abstractmethod
    def zones(self) -> tuple[list[Zone], list[str]]:
        """The zones to publish in, private first, and a message for each that is known to be missing."""

    @abstractmethod
    def read(self, zone: Zone, name: str) -> AtName:
        """What a zone holds at a fully qualified name. Raises `ZoneGone` if there is no such zone."""

    @abstractmethod
    def is_right(self, record: Record | None, balancer: Balancer) -> bool:
        """Whether `write` would change nothing. Makes no call."""

    @abstractmethod
    def is_abandoned(self, record: Record, *, was_ready: bool) -> bool:
        """Whether the set looks like one published for a Service whose balancer no longer exists.

        `was_ready` says that the APIScheme has a condition of type Ready, whatever its status. GCP needs that
        evidence, since an address does not show where it came from.
        """

    @abstractmethod
    def write(self, seen: AtName, balancer: Balancer, still_wanted: StillWanted) -> None:
        """Point the name at the balancer, replacing the A set that was seen. Safe to repeat after a new read.

        After `Unanswered` one request may still be under way. After any other ending, none is.
        """

    @abstractmethod
    def delete(self, seen: AtName, still_wanted: StillWanted) -> None:
        """Delete the A set exactly as seen, if there was one. `ChangedMeanwhile` if it differs or is gone."""

    def leads_to(self, record: Record, service: Mapping[str, Any]) -> bool:
        """Whether the set points at a Service's balancer."""
        return record.points_at(status_targets(service))

    def survey(self, name: str) -> Survey:
        """Read a name in every zone. A zone that does not exist is reported in the result, not raised."""
        zones, missing = self.zones()
        found = []
        for zone in zones:
            try:
                found.append(self.read(zone, name))
            except ZoneGone as gone:
                # A namesake may have taken its place, and hold records of its own.
                if zone not in self.zones()[0]:
                    return self.survey(name)
                missing.append(str(gone))
        return Survey(tuple(found), tuple(missing))

    def _retrying(self, attempt: Callable[[], T], *, resend: bool = True) -> T:
        """Make a call, and repeat it a few times with jitter while it fails fast for a passing reason.

        Without `resend`, it is not repeated while an earlier request may be under way.
        """
        deadline = time.monotonic() + _RETRY_WINDOW
        ceilings = iter(_BACKOFF_CEILINGS)
        while True:
            try:
                return attempt()
            except NeedsPerson:
                self.rejected = True
                raise
            except Passing as error:
                ceiling = next(ceilings, None) if resend or not isinstance(error, Unanswered) else None
                if ceiling is None or time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(ceiling / 4, ceiling))


def confirm(still_wanted: StillWanted | None, action: str) -> None:
    """Stop here if the caller has withdrawn the change."""
    if still_wanted is not None and not still_wanted():
        raise NoLongerWanted(f"{action}: no longer wanted")
