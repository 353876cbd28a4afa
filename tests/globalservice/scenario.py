"""A global Service with its sources, in a namespace of its own."""

import json

from activities.globalservice.rules import GLOBAL, MANAGED_BY, MANAGER, REMOTE_CLUSTER, SERVICE_NAME
from perdure.apis.builtin import ENDPOINT_SLICE, NAMESPACE, SERVICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE, RemoteEndpointSlice

WANTED = {
    "create": {"a": ["10.1.0.1"], "b": ["10.1.0.2"], "c": ["10.1.0.3"]},
    "change": {"a": ["10.1.0.9"], "c": ["fd00::3"], "d": ["10.1.0.4"]},
    "delete": {},
}


def service(namespace, value="true"):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "namespace": namespace, "annotations": {GLOBAL: value}},
        "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]},
    }


def source(namespace, suffix, addresses):
    labels = {SERVICE_NAME: "web", MANAGED_BY: MANAGER, REMOTE_CLUSTER: "east"}
    return {
        "apiVersion": REMOTE_ENDPOINT_SLICE.api_version,
        "kind": REMOTE_ENDPOINT_SLICE.name,
        "metadata": {"name": f"{namespace}-{suffix}", "labels": labels},
        "spec": {
            "remoteService": {"cluster": "east", "namespace": namespace, "name": "web"},
            "addressType": "IPv6" if ":" in addresses[0] else "IPv4",
            "ports": [{"name": "http", "port": 8080}],
            "endpoints": [{"addresses": addresses}],
        },
    }


def local_slice(namespace, suffix):
    return {
        "apiVersion": ENDPOINT_SLICE.api_version,
        "kind": ENDPOINT_SLICE.name,
        "metadata": {"name": f"{namespace}-{suffix}", "namespace": namespace, "labels": {SERVICE_NAME: "web"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.0.0.1"]}],
    }


def mirrored(cluster, namespace):
    """The first endpoint's addresses, by the mirror's suffix."""
    mirrors = cluster.list(ENDPOINT_SLICE, namespace, {MANAGED_BY: MANAGER})
    return {each["metadata"]["name"].rpartition("-")[2]: each["endpoints"][0]["addresses"] for each in mirrors}


def prepare(lab):
    lab.cluster.install([RemoteEndpointSlice.crd()])
    return []


def create(lab, name):
    lab.cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    lab.cluster.apply(local_slice(name, "local"))
    _set_sources(lab, name, WANTED["create"])
    lab.cluster.apply(service(name))


def change(lab, name):
    _set_sources(lab, name, WANTED["change"])


def delete(lab, name):
    """Opts out, since after a deletion it would be the garbage collector that cleans up."""
    lab.cluster.apply(service(name, "false"))


def converged(lab, name, phase):
    return mirrored(lab.cluster, name) == WANTED[phase]


def snapshot(lab, name):
    state = {}
    for each in lab.cluster.list(ENDPOINT_SLICE, name):
        meta = each.pop("metadata")
        owners = [(owner["kind"], owner["name"]) for owner in meta.get("ownerReferences", ())]
        state[meta["name"]] = {**each, "labels": meta.get("labels"), "owners": owners}
    return json.loads(json.dumps(state).replace(name, "NAME"))


def cleanup(lab, name):
    _set_sources(lab, name, {})
    lab.cluster.delete(SERVICE, "web", name)
    lab.cluster.delete(NAMESPACE, name)


def _set_sources(lab, name, wanted):
    for suffix in "abcd":
        if suffix in wanted:
            lab.cluster.apply(source(name, suffix, wanted[suffix]))
        else:
            lab.cluster.delete(REMOTE_ENDPOINT_SLICE, f"{name}-{suffix}")
