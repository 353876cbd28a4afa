"""Temporal can repeat a step after a later pass has changed what the steps before it had checked."""

import pytest

from activities.serviceexport import istio
from activities.serviceexport.names import Names
from activities.serviceexport.routing import program_istio
from perdure import Key
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SLICE
from perdure.engine.rehearsal import Rehearsal, Work
from perdure.engine.step import call_step
from tests.serviceexport.cached import on_a_cache, put
from tests.serviceexport.shop import CLUSTER, GATEWAY, SYSTEM
from tests.support import manifest

NAMES = Names("shop", "cart", CLUSTER)
LEFT = [
    (VIRTUAL_SERVICE, manifest(VIRTUAL_SERVICE, NAMES.stem, SYSTEM, spec={"hosts": [NAMES.host]})),
    (SERVICE_ENTRY, manifest(SERVICE_ENTRY, "cart-a", SYSTEM, {"labels": istio.entry_labels(NAMES)})),
]


def program_without_endpoints(left, app_pods, last_sync):
    async def work(binding):
        spec = {"slice": "amber", "selector": {}, "ports": [{"containerPort": 80}]}
        said = {"ingressGwEnabled": True, "lastSync": last_sync}
        export = manifest(SERVICE_EXPORT, "cart", "shop", spec=spec, status=said)
        config = {"externalGatewayConfig": {"ingress": {"enabled": True}}}
        status = {"applicationNamespaces": ["shop"], "appPods": app_pods, "sliceConfig": config}
        for kind, obj in (left, (SERVICE_EXPORT, export), (SLICE, manifest(SLICE, "amber", SYSTEM, status=status))):
            put(binding, kind, obj)
        rehearsal = Rehearsal(binding, Key.of(export), {})
        try:
            return (await call_step(rehearsal, export, program_istio.name, program_istio.run)).problem.message
        except Work as work:
            return work.write.verb

    return on_a_cache(work)


@pytest.mark.parametrize("left", LEFT, ids=["route", "entry"])
def test_istio_objects_go_with_the_last_endpoint_but_not_in_a_gap_of_the_slice(left):
    assert program_without_endpoints(left, [GATEWAY], last_sync=1) == "delete"
    assert "lists no ingress gateway pod" in program_without_endpoints(left, [], last_sync=None)
    assert "changed since it was published" in program_without_endpoints(left, [GATEWAY], last_sync=None)
