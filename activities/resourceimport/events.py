"""The Events that policy imports leave on the leader, in the original's words, since people alert on them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from activities.resourceimport.claims import IMPORT
from activities.resourceimport.settings import ImportContext
from perdure import ApiError, Json, dig

REASON = "ACNPImportFailed"

CONFLICT = "Unable to import Antrea ClusterNetworkPolicy which conflicts with existing one in cluster {cluster}"
NO_TIER = "ACNP Tier {tier} does not exist in importing cluster {cluster}"
TIER_UNREADABLE = "Failed to get Tier {tier} in member cluster {cluster}"
NOT_CREATED = "Failed to create imported Antrea ClusterNetworkPolicy in cluster {cluster}"
NOT_UPDATED = "Failed to update imported Antrea ClusterNetworkPolicy in cluster {cluster}"
NOT_DELETED = (
    "Failed to delete imported Antrea ClusterNetworkPolicy that no longer has a valid Tier for cluster {cluster}"
)


async def report(ctx: ImportContext, template: str) -> str:
    """Records one of the messages above, and returns it."""
    tier = dig(ctx.raw, "spec", "clusternetworkpolicy", "tier") or ""
    message = template.format(cluster=ctx.settings.cluster_name, tier=tier)
    await ctx.event(REASON, message, warning=True)
    return message


@asynccontextmanager
async def on_failure(ctx: ImportContext, template: str) -> AsyncIterator[None]:
    """Reports a request that fails inside the block, and lets the error through."""
    try:
        yield
    except ApiError:
        await report(ctx, template)
        raise


def reshape(ctx: ImportContext, event: Json) -> Json | None:
    """All members share the leader, so it gets these reports and no others. A sweep's Events stay in the member."""
    if ctx.kind != IMPORT:
        return event
    if event["reason"] != REASON:
        return None
    return {
        **{field: value for field, value in event.items() if field not in ("source", "count")},
        "action": "synced",
        "reportingComponent": "resourceimport-controller",
        "reportingInstance": "antrea-mc-controller",
    }
