"""What should be true at any time. The procedures decide only each member's version, and whose data is served."""

from collections.abc import Iterator

from perdure import Context, Json, Refused, Waiting, children, dig, labels_of, step, terminating
from perdure.apis.builtin import PERSISTENT_VOLUME_CLAIM, POD, POD_DISRUPTION_BUDGET, SERVICE, STATEFUL_SET

from . import api
from .procedures import restore, upgrade
from .resource import CLUSTER, Etcd, Member, data_labels, image, members_of, volume_spec


@children(SERVICE, POD_DISRUPTION_BUDGET)
def services(etcd: Etcd) -> Iterator[Json]:
    name, served = etcd.metadata.name, data_labels(etcd, restore.inputs_for(etcd))
    client, peer = {"name": "client", "port": 2379}, {"name": "peer", "port": 2380}
    # Members must find each other before any of them can be ready.
    peers = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {CLUSTER: name},
        "ports": [client, peer],
    }
    yield {"kind": "Service", "metadata": {"name": f"{name}-peers"}, "spec": peers}
    yield {"kind": "Service", "spec": {"selector": served, "ports": [client]}}
    yield {"kind": "PodDisruptionBudget", "spec": {"selector": {"matchLabels": served}, "minAvailable": 2}}


@children(STATEFUL_SET)
async def members(ctx: Context[Etcd]) -> list[Json]:
    """There are two clusters while a restore waits for its approval."""
    etcd, old, new = ctx.obj, restore.inputs_for(ctx.obj), restore.inputs_for(ctx.obj, "start")
    for member in members_of(etcd, new) if new.backup else ():
        if not await ctx.get(PERSISTENT_VOLUME_CLAIM, member.claim):
            raise Refused(f"the volume {member.claim} is missing, and would start empty: restore under a new name")
    wanted = {member.name: member for data in (old, new) for member in members_of(etcd, data)}
    return [stateful_set(each, upgrade.inputs_for(etcd, f"upgrade-{each.letter}")) for each in wanted.values()]


@step(remote=True)
async def replace_pods(ctx: Context[Etcd]) -> None:
    """The only place that takes a member down, going forward or back. It is done when all are up to date and ready.

    In a restore it looks at the new cluster alone, since the old one may be past saving.
    """
    cluster = members_of(ctx.obj, restore.inputs_for(ctx.obj, "start"))
    pods = [await pod_of(ctx, member) for member in cluster]
    outdated = [(member, pod) for member, (pod, current) in zip(cluster, pods, strict=True) if not current]
    # A healthy member gets no clients until its pod is ready, and a pod stays ready for a while after its member fails.
    ready = [member for member, (pod, _) in zip(cluster, pods, strict=True) if is_ready(pod)]
    for member, pod in outdated:
        others, is_down = [other for other in ready if other is not member], not dig(container(pod), "state", "running")
        if is_down or (len(others) == len(cluster) - 1 and await ctx.probe(api.are_healthy, others)):
            await ctx.delete(POD, pod)
            raise Waiting(f"the pod {member.pod} is being replaced")
    if outdated:
        raise Waiting(f"the pod {outdated[0][0].pod} is not replaced until the others are healthy", after=2)
    for pod, _ in pods:
        if not is_ready(pod):
            why = dig(container(pod), "state", "waiting", "reason") or "not ready"
            raise Waiting(f"the pod {pod['metadata']['name']} is {why}")


async def pod_of(ctx: Context[Etcd], member: Member) -> tuple[Json, bool]:
    """With whether it was made from the latest template. While that cannot be told, the step waits."""
    owner, pod = await ctx.get(STATEFUL_SET, member.name), await ctx.get(POD, member.pod)
    seen = dig(owner, "status", "observedGeneration") == dig(owner, "metadata", "generation")
    if not (owner and seen and pod) or terminating(pod):
        raise Waiting(f"the pod {member.pod} is being replaced")
    return pod, labels_of(pod)["controller-revision-hash"] == owner["status"]["updateRevision"]


def is_ready(pod: Json) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "True") for each in dig(pod, "status", "conditions") or ())


def container(pod: Json) -> Json:
    return next((each for each in dig(pod, "status", "containerStatuses") or () if each["name"] == "etcd"), {})


def stateful_set(member: Member, version: str) -> Json:
    etcd = member.etcd
    listening = ["--listen-client-urls=http://0.0.0.0:2379", "--listen-peer-urls=http://0.0.0.0:2380"]
    main = {
        "name": "etcd",
        "image": image(etcd, version),
        # With pre-vote, a member that comes back does not unseat the leader.
        "command": ["etcd", *member.flags(), *listening, f"--advertise-client-urls={member.url()}", "--pre-vote"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"httpGet": {"path": "/health", "port": 2379}, "periodSeconds": 2, "timeoutSeconds": 2},
    }
    peers = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": data_labels(etcd, member.data)}}
    pod = {
        "containers": [main],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [peers]}},
        "enableServiceLinks": False,  # etcd would take variables such as ETCD_PORT for flags
    }
    spec = {
        "serviceName": f"{etcd.metadata.name}-peers",
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": member.labels},
        "template": {"metadata": {"labels": member.labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": volume_spec(etcd)}],  # these outlive it
    }
    return {"metadata": {"name": member.name}, "spec": spec}
