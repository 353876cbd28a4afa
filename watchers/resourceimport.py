"""The leader's imports, and in the member every object that could be a target, ours or not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from activities.resourceimport.claims import (
    BY_NAMESPACE,
    BY_TARGET,
    BY_TIER,
    BY_UID,
    IMPORT,
    KINDS,
    MARKED,
    MARKERS,
    MEMBER_NAMESPACE,
    as_target,
    claimants,
    claims,
    filed_under,
    marked,
    partner,
    targets,
)
from activities.resourceimport.lineage import HELD, is_held
from activities.resourceimport.settings import ImportSettings
from perdure import Json, Key, Kind, View, Watch, annotations_of, suspended
from perdure.apis.antrea import CLUSTER_INFO_IMPORT, CLUSTER_NETWORK_POLICY, SERVICE_IMPORT, TIER
from perdure.apis.builtin import ENDPOINTS, NAMESPACE, SERVICE

Cache = View[ImportSettings]


def concerns(view: Cache, resource_import: Json) -> bool:
    return bool(claims(resource_import, view.settings))


def suspends(view: Cache, resource_import: Json) -> Iterator[tuple[Kind, Json]]:
    """All members share an import, so each suspends it on its own targets."""
    for target in claims(resource_import, view.settings):
        if obj := _cached(view, target):
            yield KINDS[target.kind], obj


def _import_wakes(view: Cache, resource_import: Json) -> Iterator[Key]:
    for target in claims(resource_import, view.settings):
        yield from _interested(view, target)
        yield from _sweep(view, target, _cached(view, target))


def _target_wakes(kind: Kind, view: Cache, obj: Json) -> Iterator[Key]:
    target = as_target(kind, obj)
    yield from _interested(view, target)
    yield from _sweep(view, target, obj)
    if other := partner(target):
        yield from _sweep(view, other, _cached(view, other))


def _interested(view: Cache, target: Key) -> Iterator[Key]:
    """Its claimants, and those of an Endpoints that may be waiting for the Service of its name to go."""
    yield from _claimants(view, target)
    service = partner(target) if target.kind == SERVICE_IMPORT.name else target
    if service and service.kind == SERVICE.name:
        yield from _claimants(view, service._replace(kind=ENDPOINTS.name))


def _sweep(view: Cache, target: Key, obj: Json | None) -> Iterator[Key]:
    """An object of ours. It is named even if claimed, since that ends a sweep that was being held."""
    if obj is None or (suspended(obj) and _claimants(view, target)):
        return
    kind, other = KINDS[target.kind], partner(target)
    service = _cached(view, other) if other and kind == SERVICE_IMPORT else None
    if marked(kind, obj) or (service and marked(SERVICE, service)):
        yield target


def _tier_wakes(view: Cache, tier: Json) -> Iterator[Key]:
    return map(Key.of, view.find(BY_TIER, tier["metadata"]["name"]))


def _namespace_wakes(view: Cache, namespace: Json) -> Iterator[Key]:
    name = namespace["metadata"]["name"]
    yield from map(Key.of, view.find(BY_NAMESPACE, name))
    if name == view.settings.member_namespace:
        yield from map(Key.of, view.find(BY_NAMESPACE, MEMBER_NAMESPACE))


def _claimants(view: Cache, target: Key) -> list[Key]:
    return claimants(view.find(BY_TARGET, filed_under(target)), target, view.settings)


def _cached(view: Cache, target: Key) -> Json | None:
    return view.get(KINDS[target.kind], target.name, target.namespace)


def _trim_import(resource_import: Json) -> Json:
    """There may be thousands of LabelIdentities. Their names stay, to show that the leader is not empty."""
    return {"spec": resource_import["spec"]} if targets(resource_import) else {}


def _trim_target(kind: Kind, content: str, obj: Json) -> Json:
    """Of other people's objects only the name matters, except for a ServiceImport, which may be taken over."""
    if not marked(kind, obj) and kind != SERVICE_IMPORT:
        return {}
    marker = {key: value for key, value in annotations_of(obj).items() if key == MARKERS.get(kind)}
    return {
        "metadata": {"annotations": marker, "labels": {HELD: "true"} if is_held(obj) else {}},
        content: obj.get(content),
    }


def _target(kind: Kind, content: str, namespace: str | Callable[[ImportSettings], str] = "") -> Watch:
    wakes, trim = partial(_target_wakes, kind), partial(_trim_target, kind, content)
    return Watch(kind, wakes=wakes, indexes=[MARKED[kind]], namespace=namespace, trim=trim, writes=True)


WATCHES = (
    Watch(
        IMPORT,
        wakes=_import_wakes,
        indexes=[BY_TARGET, BY_NAMESPACE, BY_TIER, BY_UID],
        namespace=lambda settings: settings.leader_namespace,
        trim=_trim_import,
    ),
    _target(SERVICE, "spec"),
    _target(SERVICE_IMPORT, "spec"),
    _target(ENDPOINTS, "subsets"),
    _target(CLUSTER_NETWORK_POLICY, "spec"),
    _target(CLUSTER_INFO_IMPORT, "spec", namespace=lambda settings: settings.member_namespace),
    Watch(TIER, wakes=_tier_wakes, trim=lambda _: {}),
    Watch(NAMESPACE, wakes=_namespace_wakes, trim=lambda _: {}),
)
