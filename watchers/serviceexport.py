"""Exports, what they are made from (Slices and Pods) and what is made from them (records and Istio objects)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from activities.serviceexport.istio import ENTRIES, entry_owner
from activities.serviceexport.names import CONTROL_NAMESPACE, stem
from activities.serviceexport.rules import RECORD
from activities.serviceexport.selection import EXPORTS_BY_TERM, PODS, matches, selector_of, serving, terms_of
from activities.serviceexport.settings import ExportSettings
from perdure import Index, Json, Key, View, Watch, dig, labels_of
from perdure.apis.builtin import POD
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SLICE

_BY_SLICE = Index(SERVICE_EXPORT, lambda export: [dig(export, "spec", "slice")])
_BY_STEM = Index(SERVICE_EXPORT, lambda export: [stem(export["metadata"]["namespace"], export["metadata"]["name"])])


def _slice_wakes(view: View, slice_: Json) -> Iterable[Key]:
    return map(Key.of, view.find(_BY_SLICE, slice_["metadata"]["name"]))


def _pod_wakes(view: View, pod: Json) -> Iterator[Key]:
    for term in terms_of(pod):
        for export in view.find(EXPORTS_BY_TERM, term):
            if matches(selector_of(export), labels_of(pod)):
                yield Key.of(export)


def _record_wakes(view: View[ExportSettings], record: Json) -> Iterable[Key]:
    name, suffix = record["metadata"]["name"], f"-{view.settings.cluster_name}"
    return map(Key.of, view.find(_BY_STEM, name.removesuffix(suffix))) if name.endswith(suffix) else ()


def _route_wakes(view: View, route: Json) -> Iterable[Key]:
    return map(Key.of, view.find(_BY_STEM, route["metadata"]["name"]))


def _trim_export(export: Json) -> Json:
    return {**export, "metadata": {"labels": labels_of(export)}}


def _trim_slice(slice_: Json) -> Json:
    status = slice_.get("status") or {}
    config = status.get("sliceConfig")
    pods = status.get("appPods") or ()
    return {
        "status": {
            "applicationNamespaces": status.get("applicationNamespaces"),
            "appPods": [{field: pod.get(field) for field in ("podName", "podNamespace", "nsmIp")} for pod in pods],
            "sliceConfig": config and {"externalGatewayConfig": config.get("externalGatewayConfig")},
        }
    }


def _trim_pod(pod: Json) -> Json:
    if not serving(pod):
        return {}
    return {
        "metadata": {"labels": labels_of(pod)},
        "status": {"phase": "Running", "podIP": dig(pod, "status", "podIP")},
    }


def _trim_entry(entry: Json) -> Json:
    """Of a stranger's entry, it only matters that its name is taken."""
    return {"metadata": {"labels": labels_of(entry)}, "spec": entry.get("spec")} if entry_owner(entry) else {}


def _spec_only(obj: Json) -> Json:
    return {"spec": obj.get("spec")}


WATCHES = (
    Watch(SERVICE_EXPORT, indexes=[_BY_SLICE, _BY_STEM, EXPORTS_BY_TERM], trim=_trim_export),
    Watch(SLICE, namespace=CONTROL_NAMESPACE, wakes=_slice_wakes, trim=_trim_slice),
    Watch(POD, wakes=_pod_wakes, indexes=[PODS], trim=_trim_pod),
    Watch(RECORD, namespace=lambda settings: settings.hub_namespace, wakes=_record_wakes, trim=_spec_only, writes=True),
    Watch(
        SERVICE_ENTRY,
        namespace=CONTROL_NAMESPACE,
        wakes=lambda _, entry: entry_owner(entry),
        indexes=[ENTRIES],
        trim=_trim_entry,
        writes=True,
        optional=True,
    ),
    Watch(
        VIRTUAL_SERVICE, namespace=CONTROL_NAMESPACE, wakes=_route_wakes, trim=_spec_only, writes=True, optional=True
    ),
)
