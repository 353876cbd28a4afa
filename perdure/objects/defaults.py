"""What the server derives from other fields, or refuses beside them. Only Kubernetes' own types have such fields.

The server itself clears what a Service's new type or session affinity rules out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from perdure.objects.kind import Json
from perdure.objects.layout import Layout

_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")
_ONE_OF: Mapping[str, tuple[str, ...]] = {
    "EnvVar": ("value", "valueFrom"),
    "IngressBackend": ("service", "resource"),
    "LifecycleHandler": _HANDLERS,
    "PodDisruptionBudgetSpec": ("minAvailable", "maxUnavailable"),
    "PodResourceClaim": ("resourceClaimName", "resourceClaimTemplateName"),
    "Probe": _HANDLERS,
    "ServiceBackendPort": ("name", "number"),
    "VolumeMount": ("subPath", "subPathExpr"),
    "WebhookClientConfig": ("url", "service"),
}
_SOURCES = ("Volume", "EnvVarSource")  # one of all their fields, but for the name
_BELONGS_TO_TYPE = {
    **dict.fromkeys(
        ("DeploymentStrategy", "StatefulSetUpdateStrategy", "DaemonSetUpdateStrategy"),
        ("RollingUpdate", "rollingUpdate"),
    ),
    **dict.fromkeys(("SeccompProfile", "AppArmorProfile"), ("Localhost", "localhostProfile")),
}


class Change(NamedTuple):
    """Of one mapping."""

    wanted: Json
    before: Json
    after: Json

    def alters(self, name: str) -> bool:
        return self.before.get(name) != self.after.get(name)


def cleared(layout: Layout, change: Change, is_theirs: Callable[[str], bool], *, pod: bool) -> Json:
    """The mapping without what the change makes invalid, and without the defaults that it makes stale."""
    if not layout.name:
        return change.after
    gone = set(_invalid(layout, change))
    if not pod:  # whose spec is fixed, but for the images
        gone.update(name for name in _stale(layout.name, change) if not is_theirs(name))
    after = {name: each for name, each in change.after.items() if name not in gone or _sets(change.wanted, name)}
    mend = _MENDS.get(layout.name)
    return mend(change._replace(after=after)) if mend else after


def can_stand(layout: Layout, left: Json) -> bool:
    """Whether the server would take what is left of a mapping."""
    handled = layout.name not in ("Probe", "LifecycleHandler") or not left.keys().isdisjoint(_HANDLERS)
    return handled and all(name in left for name in layout.required)


def collide(item: Layout, ours: Json, other: Json) -> bool:
    """Whether two items with different keys cannot be in one list. Then the other is ours, with its key changed."""
    if item.name == "ServicePort":
        return other.get("name") in (None, ours.get("name"))
    return item.name == "ContainerPort" and bool(ours.get("name")) and ours["name"] == other.get("name")


def _sets(wanted: Json, name: str) -> bool:
    return wanted.get(name) is not None


def _invalid(layout: Layout, change: Change) -> Iterator[str]:
    members = layout.fields.keys() - {"name"} if layout.name in _SOURCES else _ONE_OF.get(layout.name, ())
    if any(_sets(change.wanted, name) for name in members):
        yield from members
    if layout.name in _BELONGS_TO_TYPE and change.before != change.after:
        its_type, name = _BELONGS_TO_TYPE[layout.name]
        if change.after.get("type", its_type) != its_type:
            yield "type" if _sets(change.wanted, name) else name
    if layout.name == "PodSpec":  # the server copies each into the other
        if change.alters("serviceAccountName"):
            yield "serviceAccount"
        elif change.alters("serviceAccount"):
            yield "serviceAccountName"


def _stale(name: str, change: Change) -> Iterator[str]:
    if name in _DERIVED:
        derived, default = _DERIVED[name]
        if change.before.get(derived) == default(change.before) != default(change.after):
            yield derived


def _pull_policy(image: str) -> str:
    name, _, pinned = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or pinned) else "IfNotPresent"


_DERIVED: Mapping[str, tuple[str, Callable[[Json], object]]] = {
    "Container": ("imagePullPolicy", lambda container: _pull_policy(str(container.get("image", "")))),
    "ImageVolumeSource": ("pullPolicy", lambda source: _pull_policy(str(source.get("reference", "")))),
    "NetworkPolicySpec": ("policyTypes", lambda spec: ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]),
}


def _mappings(part: Json, name: str) -> list[Json]:
    found = part.get(name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _with_free_node_ports(change: Change) -> Json:
    """An allocated node port goes if the type has none, or if another port is now pinned to that number."""
    pins = [port for port in _mappings(change.wanted, "ports") if port.get("nodePort")]

    def freed(port: Json) -> Json:
        rivals = [pin for pin in pins if pin["nodePort"] == port.get("nodePort")]
        if any(pin.get("port") == port.get("port") for pin in rivals):
            return port
        if rivals or change.after.get("type", "ClusterIP") == "ClusterIP":
            return {name: value for name, value in port.items() if name != "nodePort"}
        return port

    ports = _mappings(change.after, "ports")
    return {**change.after, "ports": [freed(port) for port in ports]} if ports else change.after


def _without_dangling_mounts(change: Change) -> Json:
    """A volume that goes takes with it the mounts that others have added to our containers."""
    before, after = ({each.get("name") for each in _mappings(spec, "volumes")} for spec in change[1:])
    spec = dict(change.after)
    for part in ("containers", "initContainers") if before - after else ():
        ours = {each.get("name"): _mappings(each, "volumeMounts") for each in _mappings(change.wanted, part)}

        def mended(container: Json, ours: dict[object, list[Json]] = ours) -> Json:
            if container.get("name") not in ours or "volumeMounts" not in container:
                return container
            gone = before - after - {each.get("name") for each in ours[container.get("name")]}
            mounts = [each for each in _mappings(container, "volumeMounts") if each.get("name") not in gone]
            return {**container, "volumeMounts": mounts}

        if part in spec:
            spec[part] = [mended(each) for each in _mappings(spec, part)]
    return spec


_MENDS: Mapping[str, Callable[[Change], Json]] = {
    "ServiceSpec": _with_free_node_ports,
    "PodSpec": _without_dangling_mounts,
}
