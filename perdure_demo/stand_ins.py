"""CRDs that check nothing, for the other projects' kinds that the bundled controllers use."""

from perdure.apis.antrea import CLUSTER_INFO_IMPORT, CLUSTER_NETWORK_POLICY, SERVICE_IMPORT, TIER
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT_CONFIG, SLICE
from perdure.apis.openshift import DNS, INFRASTRUCTURE
from perdure.testing.site import stand_in

ANTREA = (*map(stand_in, (SERVICE_IMPORT, CLUSTER_NETWORK_POLICY, CLUSTER_INFO_IMPORT)), stand_in(TIER, status=False))
ISTIO = (stand_in(SERVICE_ENTRY), stand_in(VIRTUAL_SERVICE))
KUBESLICE = (stand_in(SLICE),)
KUBESLICE_HUB = (stand_in(SERVICE_EXPORT_CONFIG),)
OPENSHIFT = (stand_in(INFRASTRUCTURE), stand_in(DNS))
