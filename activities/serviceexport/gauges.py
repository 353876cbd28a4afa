"""KubeSlice's two gauges of exports."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from activities.serviceexport.names import CONTROL_NAMESPACE, FINALIZER
from activities.serviceexport.rules import mistakes
from activities.serviceexport.settings import ExportSettings
from activities.serviceexport.slices import slice_of
from perdure import Gauge, Json, Key, Refused, View, dig, finalizers_of, parse
from perdure.apis.kubeslice import SERVICE_EXPORT, SLICE, ServiceExportSpec


def _series(value: Callable[[Json], int], view: View[ExportSettings]) -> Iterator[tuple[float, dict[str, str]]]:
    for export in view.all(SERVICE_EXPORT):
        if FINALIZER in finalizers_of(export) and _counted(view, export):
            key = Key.of(export)
            labels = {
                "slice": dig(export, "spec", "slice") or "",
                "slice_namespace": key.namespace,
                "slice_service": key.name,
                "slice_cluster": view.settings.cluster_name,
                "slice_reporting_controller": "workerOperator",
                "slice_project": view.settings.hub_namespace,
            }
            yield value(export["status"]), labels


def _counted(view: View[ExportSettings], export: Json) -> bool:
    """Whether the export has come as far as having its endpoints counted."""
    status = export.get("status") or {}
    if any(status.get(field) for field in ("availableEndpoints", "aliases", "lastSync", "ingressGwEnabled")):
        return True
    # A count of zero leaves no mark, so ask whether anything stands in its way.
    try:
        spec = parse(ServiceExportSpec, export.get("spec") or {})
    except Refused:
        return False
    found = view.get(SLICE, spec.slice, CONTROL_NAMESPACE)
    member = found is not None and export["metadata"]["namespace"] in slice_of(found).namespaces
    return bool(status) and member and not any(mistakes(spec))


GAUGES = (
    Gauge(
        "kubeslice_serviceexport_endpoints",
        "Pods that a ServiceExport offers to its slice.",
        partial(_series, lambda status: status.get("availableEndpoints") or 0),
    ),
    Gauge(
        "kubeslice_serviceexport_aliases",
        "Aliases of a ServiceExport.",
        partial(_series, lambda status: len(status.get("aliases") or ())),
    ),
)
