import hashlib
import json

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from activities.sesame import drift
from activities.sesame.children import children_of
from activities.sesame.installation import Installation, installation_of
from activities.sesame.ownership import RUNNING, SUPPORTING, name_in
from activities.sesame.settings import SesameSettings
from activities.sesame.status import availability
from perdure.apis.builtin import CONFIG_MAP, SERVICE
from perdure.objects.patches import difference, patched, plain
from tests.sesame.objects import manifests, owned_by, ports, sesame
from tests.support import ROOT
from watchers.sesame import WATCHES


def balanced(scope="External", **provider):
    return {"loadBalancer": {"scope": scope, "providerParameters": provider}}


@pytest.mark.parametrize(
    ("obj", "fault"),
    [
        (sesame("n" * 64, "t"), "longer than 63"),
        (sesame("s", "Upper"), "'Upper' is not a namespace name"),
        (sesame("s", "t\n"), "not a namespace name"),
        (sesame("s", "t" * 64), "not a namespace name"),
        (sesame("s", envoy={"containerPorts": ports(http=1, tls=2)}), "named http and https"),
        (sesame("s", envoy={"containerPorts": ports(http=1, https=1)}), "both are 1"),
        (sesame("s", envoy={"type": "NodePortService", "nodePorts": ports(http=0, web=0)}), "nodePorts must be named"),
        (sesame("s", envoy={"type": "NodePortService", "nodePorts": ports(http=7, https=7)}), "both are 7"),
        (sesame("s", envoy=balanced(type="GCP", aws={})), "providerParameters.aws"),
        (sesame("s", envoy=balanced(type="GCP", gcp={"address": "10.0.0.0/8"})), "not a plain"),
        (sesame("s", envoy=balanced(type="Azure", azure={"address": "fe80::1%eth0"})), "not a plain"),
        (sesame("s", replicas="many"), "replicas"),
    ],
)
def test_an_invalid_sesame_is_told_the_rule(obj, fault):
    assert fault in installation_of(obj)


@pytest.mark.parametrize(
    "obj",
    [
        sesame("n" * 63, ""),
        sesame("s", envoy={"containerPorts": ports(https=1, http=2), "nodePorts": ports(a=7, b=7)}),
        sesame("s", envoy={"type": "NodePortService", "nodePorts": ports(http=0, https=0)}),
        sesame("s", envoy={"type": "ClusterIPService", **balanced(type="AWS", gcp={"address": "nonsense"})}),
        sesame("s", envoy=balanced(type="GCP", gcp={"address": "2001:db8::1"})),
    ],
)
def test_rules_of_other_publishing_types_are_skipped(obj):
    assert isinstance(installation_of(obj), Installation)


def test_the_example_is_valid():
    example_file = ROOT / "examples/sesame/sesame.yaml"
    assert installation_of(yaml.safe_load(example_file.read_text())).target == "ingress"


def test_pod_templates_are_still_those_of_the_original_operator():
    """The digests are of the original's templates. If one changes, an upgrade restarts every installation's pods."""
    children = manifests(sesame("s"))
    templates = [children[place]["spec"]["template"] for place in ("Deployment/sesame", "DaemonSet/envoy")]
    digests = [hashlib.sha256(json.dumps(each, sort_keys=True).encode()).hexdigest()[:16] for each in templates]
    assert digests == ["21ae45e4fc733ae4", "5dd34087686bd05c"]


def test_arguments_follow_the_order_of_the_ports():
    children = manifests(sesame("s", envoy={"containerPorts": ports(https=1, http=2)}, ingressClassName="edge"))
    assert children["Deployment/sesame"]["spec"]["template"]["spec"]["containers"][0]["args"][8:] == [
        "--envoy-service-https-port=1",
        "--envoy-service-http-port=2",
        "--ingress-class-name=edge",
    ]


@given(st.text(min_size=1, max_size=253))
@example("a: b\ntls: {}")
@example("null")
@example("--- #")
@example("two words " * 25)
def test_any_controller_name_stays_text_in_the_config_file(name):
    config = manifests(sesame("s", gatewayControllerName=name))["ConfigMap/sesame"]["data"]["sesame.yaml"]
    assert yaml.safe_load(config) == {
        "gateway": {"controllerName": name},
        "disablePermitInsecure": False,
        "tls": {"fallback-certificate": None, "envoy-client-certificate": None},
        "accesslog-format": "envoy",
    }


@pytest.mark.parametrize(("name", "written"), [("example.com/a", "example.com/a"), ("y", '"y"'), ("1e3", '"1e3"')])
def test_the_controller_name_is_quoted_only_where_go_needs_it(name, written):
    config = manifests(sesame("s", gatewayControllerName=name))["ConfigMap/sesame"]["data"]["sesame.yaml"]
    assert f"  controllerName: {written}\n" in config


@pytest.mark.parametrize(
    ("envoy", "values"),
    [
        (balanced(), {"backend-protocol": "tcp", "proxy-protocol": "*"}),
        (balanced(aws={"type": "NLB", "allocationIds": ["a", "b"]}), {"type": "nlb", "eip-allocations": "a,b"}),
        (balanced("Internal", aws={"type": "NLB", "allocationIds": ["a"]}), {"type": "nlb", "internal": "true"}),
        (balanced(type="Azure", azure={"resourceGroup": "g", "subnet": "s"}), {"resource-group": "g"}),
        (balanced("Internal", type="Azure", azure={"subnet": "s"}), {"internal": "true", "internal-subnet": "s"}),
        (balanced("Internal", type="GCP", gcp={"subnet": "s"}), {"type": "Internal", "subnet": "s"}),
        (balanced(type="GCP", gcp={"subnet": "s"}), {}),
        ({"type": "NodePortService", **balanced("Internal")}, {}),
    ],
)
def test_provider_annotations(envoy, values):
    annotations = plain(manifests(sesame("s", envoy=envoy))["Service/envoy"]["metadata"]["annotations"])
    assert {name.partition("load-balancer-")[2]: value for name, value in annotations.items()} == values


@given(
    kind=st.sampled_from(["LoadBalancerService", "NodePortService", "ClusterIPService"]),
    order=st.permutations(["http", "https"]),
    pins=st.permutations([0, 0, 30001, 30002, 30003]),
)
def test_a_node_port_stays_with_its_name_and_one_correction_is_enough(kind, order, pins):
    had, pins = {"http": 30001, "https": 30002, "extra": 30003}, dict(zip(order, pins, strict=False))
    envoy = {"type": kind, "containerPorts": ports(**{order[0]: 1, order[1]: 2}), "nodePorts": ports(**pins)}
    manifest = manifests(sesame("s", envoy=envoy))["Service/envoy"]
    before = {"metadata": {}, "spec": {"ports": [{"name": name, "nodePort": port} for name, port in had.items()]}}
    after = patched(before, difference(before, drift.service(manifest, before)))
    assert not difference(after, drift.service(manifest, after))
    assert [each["name"] for each in after["spec"]["ports"]] == order
    for each in after["spec"]["ports"]:
        name, number = each["name"], each.get("nodePort")
        if kind == "ClusterIPService":
            assert number is None
        elif kind == "NodePortService" and (pins[name] or had[name] in pins.values()):
            assert number == (pins[name] or None)
        else:
            assert number == had[name]


def test_a_job_that_a_webhook_edited_is_replaced_only_when_another_is_wanted():
    manifest = manifests(sesame("s"))["Job/sesame-certgen-main"]
    edited = patched(manifest, {"spec": {"template": {"spec": {"imagePullSecrets": [{"name": "mirror"}]}}}})
    noted = patched(edited, {"metadata": {"annotations": {drift.STORED_AS: drift.pod_difference(manifest, edited)}}})
    upgraded = patched(manifest, {"spec": {"template": {"spec": {"containers": [{"image": "newer"}]}}}})
    assert [drift.other_pods(manifest, each) for each in (manifest, edited, noted)] == [False, True, False]
    assert drift.other_pods(upgraded, noted)
    assert drift.other_pods(manifest, patched(manifest, {"spec": {"template": {"metadata": None}}}))


@pytest.mark.parametrize(("status", "now", "left"), [("True", 1, 59), ("True", 60, 0), ("False", 99, None)])
def test_a_failed_job_is_kept_for_a_minute(status, now, left):
    condition = {"type": "Failed", "status": status, "lastTransitionTime": "1970-01-01T00:00:00Z"}
    assert drift.seconds_until_rerun({"status": {"conditions": [condition]}}, now) == left


@pytest.mark.parametrize(
    ("said", "envoys", "status", "message"),
    [
        ("True", 1, "True", "Sesame has minimum availability."),
        ("True", 0, "False", "Envoy daemonset does not have minimum availability."),
        ("False", 1, "False", "Sesame few pods."),
        ("False", 0, "False", "Envoy daemonset does not have minimum availability. Sesame few pods."),
        ("Unknown", 1, "Unknown", "Sesame status unknown. Few Pods."),
    ],
)
def test_availability(said, envoys, status, message):
    deployment = {"status": {"conditions": [{"type": "Available", "status": said, "message": "Few Pods."}]}}
    assert availability(deployment, {"status": {"numberAvailable": envoys}})[::2] == (status, message)


def test_availability_without_workloads():
    assert availability(None, None)[2] == "Sesame deployment does not exist."
    assert availability({}, None)[2] == "Envoy daemonset does not exist."


@pytest.mark.parametrize("image", ["envoy", "localhost:5000/a/b_c:V1.0", f"[::1]:1/a:b@sha256:{'0' * 64}"])
def test_good_images(image):
    assert SesameSettings(envoy_image=image).envoy_image == image


@pytest.mark.parametrize("image", ["", "Envoy", "a/B", "a:", "a b", "a\n", "a@sha256:abc", "https://a/b", "a" * 256])
def test_bad_images(image):
    with pytest.raises(ValidationError, match="expected an image reference"):
        SesameSettings(sesame_image=image)


def test_every_child_is_among_those_that_a_deletion_removes():
    namespace, *groups = children_of(installation_of(sesame("s", "t")), "sesame", "envoy")
    made = [child for group in groups for child in (group if isinstance(group, list) else [group])]
    removed = {(kind, name_in("t", kind, name)) for kind, name in RUNNING + SUPPORTING}
    assert {(child.kind, child.manifest["metadata"]["name"]) for child in made} == removed
    assert namespace.manifest["metadata"]["name"] == "t"


def test_unrelated_objects_are_not_kept():
    watches = {watch.kind: watch for watch in WATCHES}
    assert watches[CONFIG_MAP].name == "sesame"
    for name, labels in (("other", owned_by("s")), ("envoy", {})):
        service = {"metadata": {"name": name, "namespace": "t", "labels": labels}, "spec": {"type": "ClusterIP"}}
        assert watches[SERVICE].trim(service) == {}
