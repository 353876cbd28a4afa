"""A controller whose children are of two kinds with one name, and of two versions of a kind."""

from dataclasses import replace

from perdure import Controller, Kind, Resource, Workflow, children
from perdure.apis.builtin import HORIZONTAL_POD_AUTOSCALER
from tests.sdk.gadgets import GROUP, GadgetSpec

MESH, EDGE = (Kind(f"{group}.example/v1", "Gateway", "gateways") for group in ("mesh", "edge"))
SCALERS = [replace(HORIZONTAL_POD_AUTOSCALER, api_version="autoscaling/v1"), HORIZONTAL_POD_AUTOSCALER]


class Gateway(Resource, group=GROUP):
    spec: GadgetSpec


@children(MESH, EDGE, *SCALERS)
def doors(gateway):
    return gateway.spec.first


controller = Controller("gateway", Gateway, Workflow("Gateway", ensure=[doors]))
