"""The Istio kinds that carry traffic from a slice's ingress gateway to its pods."""

from perdure.objects.kind import Kind

SERVICE_ENTRY = Kind("networking.istio.io/v1beta1", "ServiceEntry", "serviceentries")
VIRTUAL_SERVICE = Kind("networking.istio.io/v1beta1", "VirtualService", "virtualservices")
