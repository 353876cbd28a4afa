"""A controller whose children are of two kinds with one name, and of two versions of a kind."""

from perdure import Controller, Kind, Resource, Workflow, children
from tests.sdk.gadgets import GROUP, GadgetSpec

MESH, EDGE = (Kind(f"{group}.example/v1", "Gateway", "gateways") for group in ("mesh", "edge"))
SCALERS = [Kind(f"autoscaling/{each}", "HorizontalPodAutoscaler", "horizontalpodautoscalers") for each in ("v1", "v2")]


class Gateway(Resource, group=GROUP):
    spec: GadgetSpec


@children(MESH, EDGE, *SCALERS)
def doors(gateway):
    return gateway.spec.first


controller = Controller("gateway", Gateway, Workflow("Gateway", ensure=[doors]))
