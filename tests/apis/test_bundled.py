"""The bundled models read whatever the original CRDs admit."""

import pytest

from perdure.apis.antrea import ResourceImport
from perdure.apis.hybridnet import RemoteEndpointSlice
from perdure.apis.kubeslice import ServiceExport
from perdure.apis.sesame import Sesame


@pytest.mark.parametrize("resource", [Sesame, RemoteEndpointSlice, ServiceExport, ResourceImport])
def test_an_object_needs_no_spec(resource):
    assert resource.model_validate({"metadata": {"name": "bare"}}).metadata.name == "bare"
    assert "required" not in resource.crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


@pytest.mark.parametrize(
    "ports", [[], [{"containerPort": 0, "protocol": "", "servicePort": 80, "serviceProtocol": "HTTP"}]]
)
def test_an_export_is_read_whole_even_if_the_controller_will_refuse_it(ports):
    spec = {"slice": "", "selector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}, "ports": ports}
    assert ServiceExport.model_validate({"spec": spec}).spec.to_json() == spec


def test_payloads_pass_through_unchecked():
    spec = {
        "clusterID": ["east"],
        "clusternetworkpolicy": {"priority": 1, "ingress": [{"from": [{"addedLater": None}]}]},
        "serviceImport": {"spec": {"type": "AddedLater"}},
    }
    assert ResourceImport.model_validate({"spec": spec}).spec.to_json() == spec
