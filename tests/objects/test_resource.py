import re
import types

import pytest

from perdure.objects.columns import Column
from perdure.objects.kind import Kind
from perdure.objects.meta import ObjectMeta, Status
from perdure.objects.model import Model
from perdure.objects.resource import Resource
from perdure.testing.site import stand_in


class WebsiteSpec(Model):
    image: str
    k8s_name: str | None = None
    replica_count: int = 1
    hosts: list[str] | None = None


class WebsiteStatus(Status):
    url: str = ""


class Counted(Model):
    count: int


def declare(name="Website", status=None, **options):
    fields = {"spec": WebsiteSpec} | ({"status": status} if status else {})
    body = {"__annotations__": fields, "__module__": __name__}
    return types.new_class(name, (Resource,), {"group": "example.com"} | options, lambda space: space.update(body))


def version_of(resource):
    return resource.crd()["spec"]["versions"][0]


def columns_of(resource):
    return [(column["name"], column["type"]) for column in version_of(resource).get("additionalPrinterColumns", [])]


@pytest.mark.parametrize(
    ("name", "plural"),
    [("Website", "websites"), ("Policy", "policies"), ("Gateway", "gateways"), ("Ingress", "ingresses")],
)
def test_names_follow_from_the_class(name, plural):
    assert Kind("example.com/v1", name, plural) == declare(name).KIND


def test_names_can_be_given():
    spec = declare(kind="Site", plural="site", version="v2", namespaced=False, short_names=["si"]).crd()["spec"]
    assert (spec["scope"], spec["versions"][0]["name"]) == ("Cluster", "v2")
    assert spec["names"] == {
        "kind": "Site",
        "listKind": "SiteList",
        "plural": "site",
        "singular": "site",
        "shortNames": ["si"],
    }


def test_an_object_is_read_and_written_in_camel_case():
    known = {"metadata": {"name": "a"}, "status": {"conditions": [], "url": "https://a.example"}}
    site = declare().model_validate(known | {"spec": {"image": "nginx", "k8sName": "b", "addedLater": 1}})
    assert site.spec == WebsiteSpec(image="nginx", k8s_name="b")
    assert site.to_json() == known | {
        "apiVersion": "example.com/v1",
        "kind": "Website",
        "spec": {"image": "nginx", "k8sName": "b", "replicaCount": 1},
    }


def test_null_metadata_is_empty():
    assert ObjectMeta.model_validate({"labels": None, "finalizers": None, "managedFields": []}) == ObjectMeta()


@pytest.mark.parametrize("status", [None, WebsiteStatus, WebsiteStatus | None])
def test_a_standard_status_may_be_absent_and_brings_columns(status):
    website = declare(status=status, columns=[Column("URL", ".status.url")])
    assert website.has_standard_status()
    assert website.model_validate({"spec": {"image": "nginx"}}).status.conditions == []
    assert version_of(website)["schema"]["openAPIV3Schema"]["required"] == ["spec"]
    assert columns_of(website) == [("URL", "string"), ("Ready", "string"), ("Status", "string"), ("Age", "date")]


def test_another_status_is_taken_as_it_is():
    class Job(Resource, group="example.com"):
        status: Counted | None = None

    assert not Job.has_standard_status()
    assert columns_of(Job) == []
    assert version_of(Job)["schema"]["openAPIV3Schema"]["properties"]["status"] == {
        "type": "object",
        "required": ["count"],
        "properties": {"count": {"type": "integer"}},
    }


def test_columns_take_their_type_from_the_field_and_replace_their_namesakes():
    columns = [
        Column("READY", ".spec.replicaCount"),
        Column("Host", ".spec.hosts[0]"),
        Column("App", r".metadata.labels.app\.kubernetes\.io/name"),
        Column("Since", '.status.conditions[?(@.type=="Ready")].lastTransitionTime'),
        Column("Load", ".status.load", "number"),
    ]
    assert columns_of(declare(columns=columns)) == [
        ("READY", "integer"),
        ("Host", "string"),
        ("App", "string"),
        ("Since", "date"),
        ("Load", "number"),
        ("Status", "string"),
        ("Age", "date"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "example"}, "Website: group 'example' must be"),
        ({"group": "example.com/v1"}, "Website: group 'example.com/v1' must be"),
        ({"version": "1.0"}, "Website: version '1.0' must be"),
        ({"plural": "Websites"}, "Website: plural 'Websites' must be"),
        ({"kind": "web_site"}, "Website: kind 'web_site' must be"),
        ({"short_names": "web"}, "Website: short_names must be a list"),
        ({"short_names": ["Web"]}, "Website: short name 'Web' must be"),
        ({"plurals": "websites"}, "'plurals'"),
        ({"columns": [".spec.image"]}, "Website: columns must be a list of Column"),
        ({"columns": [Column("N", "spec.image")]}, "column 'N' has the path 'spec.image', which is not a JSONPath"),
        ({"columns": [Column("N", ".spec.replica_count")]}, "but .spec has only image, k8sName, replicaCount, hosts"),
        ({"columns": [Column("N", ".spec.image[0]")]}, "but .spec.image is not a list"),
        ({"columns": [Column("N", ".status.conditions[0].why")]}, "but .status.conditions[0] has only type"),
        ({"columns": [Column("N", ".status.uri")], "status": WebsiteStatus}, "but .status has only"),
        ({"columns": [Column("N", ".spec.image", "text")]}, "column 'N' has the type 'text'"),
        ({"status": Counted}, "Website.status.count needs a default"),
        ({"status": str}, "Website.status must be a model"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        declare(**options).crd()


@pytest.mark.parametrize(("group", "marked"), [("gateway.networking.k8s.io", True), ("multicluster.x-k8s.io", False)])
def test_only_the_groups_of_kubernetes_get_the_approval_annotation(group, marked):
    assert ("annotations" in stand_in(Kind(f"{group}/v1", "Thing", "things"))["metadata"]) is marked


def test_a_model_hides_the_annotations_that_a_controller_keeps_for_itself():
    own = ("records.revision", "children.kinds", "running.1a2b3c4d")
    annotations = {"team": "a", "perdure.io/suspend": "no"}
    meta = ObjectMeta(annotations=annotations | {f"perdure.io/shop.{name}": "x" for name in own})
    assert meta.annotations == annotations
