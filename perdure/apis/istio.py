"""The Istio kinds that carry traffic from a slice's ingress gateway to its pods."""

from perdure.objects.crd import stand_in
from perdure.objects.kind import Kind

SERVICE_ENTRY = Kind("networking.istio.io/v1beta1", "ServiceEntry", "serviceentries")
VIRTUAL_SERVICE = Kind("networking.istio.io/v1beta1", "VirtualService", "virtualservices")

STAND_INS = (stand_in(SERVICE_ENTRY), stand_in(VIRTUAL_SERVICE))
"""For the lab's worker cluster."""
