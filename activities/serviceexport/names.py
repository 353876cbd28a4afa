"""The names that KubeSlice's other parts expect."""

from __future__ import annotations

import re
from typing import NamedTuple

CONTROL_NAMESPACE = "kubeslice-system"
FINALIZER = "networking.kubeslice.io/serviceexport-finalizer"
SLICE_LABEL = "kubeslice.io/slice"
HUB = "hub"

_DOMAIN = "svc.slice.local"
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


def fits_label(value: str) -> bool:
    return bool(_LABEL_VALUE.fullmatch(value))


def stem(namespace: str, name: str) -> str:
    """Begins the record's name and is the VirtualService's. `a-b` in `c` and `a` in `b-c` have the same one."""
    return f"{name}-{namespace}"


class Names(NamedTuple):
    """One export in one cluster, and what its parts are called."""

    namespace: str
    name: str
    cluster: str

    @property
    def record(self) -> str:
        return f"{self.stem}-{self.cluster}"

    @property
    def stem(self) -> str:
        return stem(self.namespace, self.name)

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.{_DOMAIN}"

    @property
    def gateway_host(self) -> str:
        return f"{self.name}-ingress.{self.cluster}.{self.namespace}.{_DOMAIN}"

    def pod_host(self, pod: str) -> str:
        return f"{pod}.{self.cluster}.{self.host}"

    def entries(self, pod: str) -> tuple[str, str]:
        """The usual name of a pod's ServiceEntry, and the one for when that is taken."""
        return f"{pod}-{self.namespace}-ingress", f"{pod}-{self.stem}-ingress"
