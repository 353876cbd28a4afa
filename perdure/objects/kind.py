"""How a kind and an object are named."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Json = dict[str, Any]
"""A Kubernetes object, or a part of one, as plain data."""

LOCAL = "local"


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of object in one cluster, such as `Kind("apps/v1", "Deployment", "deployments")`."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    cluster: str = LOCAL
    model: Any = field(default=None, compare=False, repr=False, kw_only=True)
    """The `Resource` class whose `KIND` this is, if any. Its CRD is generated from that."""

    def __hash__(self) -> int:
        return hash(self.plural)  # every read looks its kind up several times

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def resource(self) -> str:
        """The name that kubectl and CRDs use, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def custom(self) -> bool:
        """Whether its group is outside those that Kubernetes keeps for itself."""
        return "." in self.group and not self.group.endswith(".k8s.io")

    def on(self, cluster: str) -> Kind:
        """The same kind in one of the controller's other clusters."""
        return replace(self, cluster=cluster)


def in_version(kind: Kind, version: str) -> Kind:
    return replace(kind, api_version=f"{kind.group}/{version}")


class Key(NamedTuple):
    """Names one workflow's object. `kind` is empty for the controller's own resource, and set for a sweep."""

    namespace: str
    name: str
    kind: str = ""

    @classmethod
    def of(cls, obj: Json) -> Key:
        meta = obj["metadata"]
        return cls(meta.get("namespace", ""), meta["name"])

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))
