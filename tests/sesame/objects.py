"""Sesames for tests, and a user's view of their children."""

from activities.sesame.children import children_of
from activities.sesame.installation import installation_of
from activities.sesame.settings import SesameSettings
from perdure import dig
from perdure.apis import builtin as k8s
from perdure.apis.sesame import SESAME

OWNER = "sesame.operator.projectsesame.io/owning-sesame-"


def sesame(name, target=None, namespace="default", envoy=None, remove=False, **spec):
    spec["namespace"] = {"name": name if target is None else target, "removeOnDeletion": remove}
    if envoy:
        spec["networkPublishing"] = {"envoy": envoy}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": SESAME.api_version, "kind": SESAME.name, "metadata": metadata, "spec": spec}


def ports(**numbers):
    return [{"name": name, **({"portNumber": number} if number else {})} for name, number in numbers.items()]


def owned_by(name, namespace="default"):
    return {OWNER + "name": name, OWNER + "namespace": namespace}


def manifests(obj):
    """The children that a valid Sesame should have, by `Kind/name`, in an order in which they can be created."""
    settings = SesameSettings()
    found = children_of(installation_of(obj), settings.sesame_image, settings.envoy_image)
    return {
        f"{kind.name}/{manifest['metadata']['name']}": {"apiVersion": kind.api_version, "kind": kind.name, **manifest}
        for kind, manifest, *_ in (
            found.namespace,
            *found.accounts_and_roles,
            *found.bindings,
            found.job,
            *found.workloads,
        )
    }


def places(target):
    """Where the children are, the Namespace aside."""
    return [
        *((k8s.SERVICE_ACCOUNT, name) for name in ("sesame", "envoy", "sesame-certgen")),
        (k8s.CLUSTER_ROLE, f"sesame-{target}"),
        (k8s.CLUSTER_ROLE_BINDING, f"sesame-{target}"),
        (k8s.ROLE, "sesame-certgen"),
        (k8s.ROLE_BINDING, "sesame"),
        (k8s.CONFIG_MAP, "sesame"),
        (k8s.JOB, "sesame-certgen-main"),
        (k8s.DEPLOYMENT, "sesame"),
        (k8s.DAEMON_SET, "envoy"),
        (k8s.SERVICE, "sesame"),
        (k8s.SERVICE, "envoy"),
    ]


def stored(cluster, target):
    """The objects in those places, by `Kind/name`."""
    found = {f"{kind.name}/{name}": cluster.get(kind, name, target) for kind, name in places(target)}
    return {place: obj for place, obj in found.items() if obj}


def available(cluster, name, namespace="default"):
    conditions = dig(cluster.get(SESAME, name, namespace), "status", "conditions") or ()
    return next((each for each in conditions if each["type"] == "Available"), {})
