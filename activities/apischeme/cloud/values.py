"""Balancers, zones and records, in terms that fit either cloud."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

Role = Literal["private", "public"]


def normalise(target: str) -> str:
    """The form in which host names and addresses are compared."""
    return target.lower().removesuffix(".").removeprefix("dualstack.")


def ingress_of(service: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """What the cloud controller has written into a Service's status."""
    return list(((service.get("status") or {}).get("loadBalancer") or {}).get("ingress") or ())


def status_targets(service: Mapping[str, Any]) -> frozenset[str]:
    """The host names and addresses in a Service's status, normalised."""
    return frozenset(normalise(e[key]) for e in ingress_of(service) for key in ("hostname", "ip") if e.get(key))


@dataclass(frozen=True)
class Balancer:
    """A load balancer that exists."""

    targets: tuple[str, ...]
    """Normalised: one host name on AWS, addresses on GCP."""
    alias_zone: str = ""
    """AWS only: the hosted zone that an alias to this balancer must name."""


class NoBalancer(Enum):
    """Why a Service has no balancer."""

    NOT_READY = "not ready"
    DELETED = "deleted"
    """The Service's status names one, and the cloud says for certain that there is none."""


@dataclass(frozen=True)
class Zone:
    """One of the cluster's two zones."""

    role: Role
    id: str
    project: str = ""
    """GCP only."""

    def __str__(self) -> str:
        return f"{self.role} zone {self.id}"


@dataclass(frozen=True)
class Record:
    """An A set without a routing policy."""

    targets: frozenset[str]
    """Normalised: the host name of an alias, or the addresses."""
    raw: Mapping[str, Any]
    """The set as the cloud returned it, which a deletion has to repeat."""

    def points_at(self, targets: Iterable[str]) -> bool:
        """Whether everything that the set points at is among `targets`."""
        return bool(self.targets) and self.targets <= {normalise(target) for target in targets}


@dataclass(frozen=True)
class AtName:
    """What one zone holds at one name. Types that can stand beside an A set are left out."""

    zone: Zone
    name: str
    a: Record | None = None
    blocker: str | None = None
    """What keeps a simple A set from being written here, such as "a CNAME record"."""


@dataclass(frozen=True)
class Survey:
    """One name, read in all of the cluster's zones."""

    found: tuple[AtName, ...]
    """An entry for each zone that exists, private first."""
    missing: tuple[str, ...]
    """A message for each zone that should exist and does not."""
