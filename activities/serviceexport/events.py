"""Events as KubeSlice's worker records them. Its tools match on the reasons, messages and labels."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from activities.serviceexport.names import CONTROL_NAMESPACE, fits_label
from activities.serviceexport.settings import ExportContext
from perdure import ApiError, Json, Permission, dig
from perdure.apis.builtin import EVENT

PERMISSION = Permission(EVENT, ["create", "patch"], namespace=CONTROL_NAMESPACE)


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = True

    async def record(self, ctx: ExportContext) -> None:
        await ctx.event(self.reason, self.message, warning=self.warning)

    @asynccontextmanager
    async def on_failure(self, ctx: ExportContext) -> AsyncIterator[None]:
        try:
            yield
        except ApiError:
            await self.record(ctx)
            raise


STARTED = Event("ServiceExportInitialStatusUpdated", "ServiceExport initial status updated.", warning=False)
START_FAILED = Event("SliceServiceExportInitialStatusUpdateFailed", "ServiceExport initial status update failed.")
INVALID = Event("ServiceExportInvalid", "ServiceExport is invalid")
NO_SLICE = Event("ServiceExportSliceFetchFailed", "ServiceExport slice fetch failed.")
NOT_A_MEMBER = Event("ServiceExportStatusPending", "ServiceExport status pending.")
PORTS_FAILED = Event("ServiceExportUpdatePortsFailed", "ServiceExport update of ports failed.")
NO_CONFIG = Event("IngressGWPodReconcileFailed", "Ingress GateWay pod reconcilation failed.")  # sic
GATEWAY_FOUND = Event("IngressGWPodReconciledSuccessfully", "Ingress GateWay pod reconciled.", warning=False)
SYNCED = Event("SyncServiceExportStatusSuccessfully", "ServiceExport status sync successful.", warning=False)
SYNC_FAILED = Event("SyncServiceExportStatusFailed", "ServiceExport status sync failed.")
DELETE_FAILED = Event("ServiceExportDeleteFailed", "ServiceExport delete failed.")
DELETED = Event("ServiceExportDeleted", "ServiceExport deleted.")


def reshape(ctx: ExportContext, event: Json) -> Json | None:
    reason, settings = event["reason"], ctx.settings
    if reason in settings.disabled_events:
        return None
    slice_name = dig(ctx.raw, "spec", "slice") or ""
    labels = {
        "sliceName": slice_name if fits_label(slice_name) else "",
        "sliceCluster": settings.cluster_name,
        "sliceProject": settings.hub_namespace,
        "sliceNamespace": CONTROL_NAMESPACE,
        "reportingControllerName": "worker",
        "eventTitle": reason,
    }
    return {
        **event,
        "metadata": {
            "name": event["metadata"]["name"],
            "namespace": CONTROL_NAMESPACE,
            "labels": labels,
            "annotations": {"release": "v1alpha1"},
        },
        # Without this time, the API server refuses an Event outside its object's namespace.
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "action": "DeleteServiceExport" if ctx.deleting else "ReconcileServiceExport",
        "reportingComponent": "worker",
        "reportingInstance": "serviceExportController",
        "source": {"component": "sliceController"},
    }
