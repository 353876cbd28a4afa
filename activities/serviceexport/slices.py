"""What a Slice tells its exports."""

from __future__ import annotations

from activities.serviceexport.names import CONTROL_NAMESPACE
from perdure import Json, dig

_REMEMBERED = 256


class Slice:
    """A Slice's status, arranged for look-up."""

    def __init__(self, source: Json) -> None:
        status = source.get("status") or {}
        pods = status.get("appPods") or ()
        self.source = source
        self.namespaces = frozenset(status.get("applicationNamespaces") or ())
        self.configured = status.get("sliceConfig") is not None
        self.uses_gateway = bool(dig(status, "sliceConfig", "externalGatewayConfig", "ingress", "enabled"))
        self.gateway = next(({"name": pod["podName"], "nsmIp": pod["nsmIp"]} for pod in pods if _is_gateway(pod)), None)
        # Reversed, so that the first item for a pod counts, also when it has no address.
        self._addresses = {(pod.get("podNamespace"), pod.get("podName")): pod.get("nsmIp") for pod in reversed(pods)}

    def address(self, namespace: str, pod: str) -> str | None:
        return self._addresses.get((namespace, pod))


_latest: dict[str, Slice] = {}


def slice_of(source: Json) -> Slice:
    """Arranges each version of a Slice once, however many exports ask: it lists the pods of them all."""
    name = source["metadata"]["name"]
    known = _latest.get(name)
    if known is None or (known.source is not source and known.source != source):
        if len(_latest) >= _REMEMBERED:
            _latest.clear()
        known = _latest[name] = Slice(source)
    return known


def _is_gateway(pod: Json) -> bool:
    named = "ingressgateway" in (pod.get("podName") or "")
    return named and pod.get("podNamespace") == CONTROL_NAMESPACE and bool(pod.get("nsmIp"))
