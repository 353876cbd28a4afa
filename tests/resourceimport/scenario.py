"""One instance: an import of each kind on the leader, and a user's Service and ServiceImport beside their targets."""

import json

from perdure import dig
from perdure.apis.antrea import (
    CLUSTER_INFO_IMPORT,
    CLUSTER_NETWORK_POLICY,
    RESOURCE_IMPORT,
    SERVICE_IMPORT,
    TIER,
    ResourceImport,
)
from perdure.apis.builtin import ENDPOINTS, NAMESPACE, SERVICE
from perdure_demo import stand_ins
from tests.resourceimport.objects import (
    CLUSTER,
    LEADER_NAMESPACE,
    MEMBER_NAMESPACE,
    TIER_NAME,
    cluster_info_import,
    endpoints_import,
    policy_import,
    resource_import,
    service_import,
)
from tests.support import manifest

_VALUES = {"create": (80, "10.1.0.1", 5, "192.0.2.10"), "change": (81, "10.1.0.2", 6, "192.0.2.11")}


def prepare(lab):
    member, leader = lab.cluster, lab.remote()
    member.install(stand_ins.ANTREA)
    leader.install([ResourceImport.crd()])
    member.apply(manifest(NAMESPACE, MEMBER_NAMESPACE))
    member.apply(manifest(TIER, TIER_NAME, spec={"priority": 100}))
    leader.apply(manifest(NAMESPACE, LEADER_NAMESPACE))
    # As on a real leader, something is always there. Otherwise a restart after many deletions would hold the sweep.
    leader.apply(resource_import("label-identity", kind="LabelIdentity", labelIdentity={"id": 1, "label": "ns:a=b"}))
    return [
        f"--leader-kubeconfig={leader.kubeconfig}",
        f"--leader-namespace={LEADER_NAMESPACE}",
        f"--cluster-name={CLUSTER}",
        f"--member-namespace={MEMBER_NAMESPACE}",
    ]


def create(lab, name):
    lab.cluster.apply(manifest(NAMESPACE, name))
    lab.cluster.apply(manifest(SERVICE, "antrea-mc-bystander", name, spec={"ports": [{"port": 9000}]}))
    lab.cluster.apply(manifest(SERVICE_IMPORT, "bystander", name, spec={"type": "Headless", "ports": [{"port": 9000}]}))
    for each in _imports(name, "create"):
        lab.remote().apply(each)


def change(lab, name):
    for each in _imports(name, "change"):
        lab.remote().apply(each)


def delete(lab, name):
    for each in _imports(name, "create"):
        lab.remote().delete(each)


def converged(lab, name, phase):
    found = [lab.cluster.get(*target) for target in _targets(name)]
    if phase == "delete":
        return not any(found)
    if not all(found):
        return False
    service, imported, endpoints, policy, info = found
    port, ip, priority, gateway = _VALUES[phase]
    return (
        service["spec"]["ports"][0]["port"] == imported["spec"]["ports"][0]["port"] == port
        and imported["spec"].get("ips") == [service["spec"]["clusterIP"]]
        and endpoints["subsets"][0]["addresses"] == [{"ip": ip}]
        and policy["spec"]["priority"] == priority
        and info["spec"]["gatewayInfos"] == [{"gatewayIP": gateway}]
    )


def snapshot(lab, name):
    member = [obj for kind in (SERVICE, SERVICE_IMPORT, ENDPOINTS) for obj in lab.cluster.list(kind, name)]
    member += [lab.cluster.get(*target) for target in _targets(name)[3:]]
    leader = [
        lab.remote().get(RESOURCE_IMPORT, each["metadata"]["name"], LEADER_NAMESPACE)
        for each in _imports(name, "create")
    ]
    # An address gives way to the name of its Service, so that a ServiceImport with a stale one still differs.
    addresses = {obj["spec"]["clusterIP"]: obj["metadata"]["name"] for obj in member if dig(obj, "spec", "clusterIP")}
    state = {"member": _described(member, name), "leader": _described(leader, name)}
    text = json.dumps(state)
    for address, service in addresses.items():
        text = text.replace(f'"{address}"', f'"address of {service}"')
    return json.loads(text)


def cleanup(lab, name):
    delete(lab, name)
    for target in (*_targets(name), (SERVICE, "antrea-mc-bystander", name), (SERVICE_IMPORT, "bystander", name)):
        lab.cluster.delete(*target)
    lab.cluster.delete(NAMESPACE, name)


def _imports(name, phase):
    port, ip, priority, gateway = _VALUES[phase]
    return [
        service_import(name, port=port),
        endpoints_import(name, ip=ip),
        policy_import(name, priority=priority),
        cluster_info_import(name, gateway=gateway),
    ]


def _targets(name):
    return [
        (SERVICE, "antrea-mc-web", name),
        (SERVICE_IMPORT, "web", name),
        (ENDPOINTS, "antrea-mc-web", name),
        (CLUSTER_NETWORK_POLICY, f"antrea-mc-{name}", None),
        (CLUSTER_INFO_IMPORT, f"{name}-clusterinfo", MEMBER_NAMESPACE),
    ]


def _described(objects, name):
    def anonymous(text):
        if text in (name, f"antrea-mc-{name}"):
            return text.removesuffix(name) + "NAME"
        return "NAME" + text.removeprefix(name) if text.startswith(f"{name}-") else text

    described = {}
    for obj in filter(None, objects):
        meta = obj["metadata"]
        kept = {field: meta.get(field) for field in ("labels", "annotations", "finalizers", "ownerReferences")}
        if "perdure.io/import-uid" in (kept["annotations"] or ()):
            kept["annotations"] = kept["annotations"] | {"perdure.io/import-uid": "UID"}
        body = {**obj, "metadata": kept}
        if obj["kind"] == RESOURCE_IMPORT.name:
            body["spec"] = {key: "NAME" if value == name else value for key, value in obj["spec"].items()}
        described[f"{obj['kind']}/{anonymous(meta['name'])}"] = body
    return described
