"""Backups and restored data: each is a new volume that a Job fills. No volume is ever written over."""

from perdure import Context, Json, Refused, Waiting, dig, labels_of, terminating
from perdure.apis.builtin import JOB
from perdure.apis.builtin import PERSISTENT_VOLUME_CLAIM as CLAIM

from .resource import CLUSTER, GROUP, Etcd, volume_spec

RUN, FILLED = f"{GROUP}/run", f"{GROUP}/filled"
"""Labels of a claim: the run that made it, and what it holds once its Job has completed."""


async def backups(ctx: Context[Etcd]) -> dict[str, Json]:
    """The finished ones by name, from the newest to the oldest."""
    claims = await ctx.list(CLAIM, labels={CLUSTER: ctx.key.name, FILLED: "backup"}, live=True)
    ordered = sorted(claims, key=lambda claim: claim["metadata"]["creationTimestamp"], reverse=True)
    return {claim["metadata"]["name"]: claim for claim in ordered}


async def fill(ctx: Context[Etcd], name: str, run_id: str, content: str, pod: Json) -> None:
    """Makes a claim and a Job of this name. It is called again whenever either changes, and after a crash."""
    meta = {"name": name, "namespace": ctx.key.namespace, "labels": {CLUSTER: ctx.key.name, RUN: run_id}}
    claim = await ctx.get(CLAIM, name, live=True)
    claim = claim or await ctx.create(CLAIM, {"metadata": meta, "spec": volume_spec(ctx.obj)})
    if terminating(claim):
        raise Waiting(f"an earlier volume {name} is being deleted")
    if labels_of(claim).get(RUN) != run_id:
        raise Refused(f"the volume {name} exists, and is not written over: choose a new name")
    job = await ctx.get(JOB, name, live=True)
    if FILLED not in labels_of(claim):
        spec = {"template": {"spec": pod}, "backoffLimit": 3, "activeDeadlineSeconds": 3600}
        job = job or await ctx.create(JOB, {"metadata": meta, "spec": spec})
        ends = {each["type"]: each for each in dig(job, "status", "conditions") or () if each["status"] == "True"}
        if "Failed" in ends:
            raise Refused(f"the Job {name} has failed: {ends['Failed'].get('message')}")
        if "Complete" not in ends:
            raise Waiting(f"the Job {name} is running")
        await ctx.update(CLAIM, claim, {"metadata": {"labels": {FILLED: content}}})
    if job:
        await ctx.delete(JOB, job)


async def discard(ctx: Context[Etcd], name: str, run_id: str) -> None:
    for kind in (JOB, CLAIM):
        if (found := await ctx.get(kind, name, live=True)) and labels_of(found).get(RUN) == run_id:
            await ctx.delete(kind, found)


def etcdctl(image: str, arguments: list[str], **claims: str) -> Json:
    """A Job's pod. Each claim is mounted at its keyword."""
    command = ["etcdctl", *arguments]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in claims]
    return {
        "restartPolicy": "Never",
        "enableServiceLinks": False,
        "containers": [{"name": "etcdctl", "image": image, "command": command, "volumeMounts": mounts}],
        "volumes": [{"name": name, "persistentVolumeClaim": {"claimName": claim}} for name, claim in claims.items()],
    }
