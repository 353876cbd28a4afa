"""What `perdure dev` gives the bundled controllers."""

from perdure.apis.antrea import RESOURCE_IMPORT, SERVICE_IMPORT, TIER
from perdure.apis.builtin import CRD, NAMESPACE
from perdure.apis.openshift import API_SCHEME, DNS, INFRASTRUCTURE
from perdure.runtime import loader
from perdure.testing.site import Site


def test_stand_ins_keep_the_real_subresources_and_cover_what_is_only_read(lab):
    names = ["resourceimport", "apischeme"]
    site = Site(lab, names, loader.load(names))

    def version(cluster, kind):
        return cluster.get(CRD, kind.resource)["spec"]["versions"][0]

    assert "subresources" not in version(lab.cluster, TIER)
    assert all("subresources" in version(lab.cluster, kind) for kind in (SERVICE_IMPORT, INFRASTRUCTURE, DNS))
    for cluster, kind in ((lab.cluster, API_SCHEME), (site.remote, RESOURCE_IMPORT)):
        assert "spec" in version(cluster, kind)["schema"]["openAPIV3Schema"]["properties"]
    assert site.remote.get(NAMESPACE, site.env["PERDURE_LEADER_NAMESPACE"])
