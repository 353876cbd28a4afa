"""Controllers that work until something goes wrong. Each keeps ServiceAccounts for the ConfigMaps with its label."""

import secrets

from perdure import ApiError, Controller, Key, Watch, Workflow, annotations_of, labels_of, step
from perdure.apis.builtin import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT

HOME = "faulty"


def manifest(kind, name, **labels):
    metadata = {"name": name, "labels": labels} | ({"namespace": HOME} if kind.namespaced else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def controller(name, run, wakes=None, undo=None, remote=False, **options):
    labels = {"faulty": name}
    watches = [Watch(CONFIG_MAP, labels=labels), Watch(SECRET, labels=labels, wakes=wakes)]
    workflow = Workflow(name, ensure=[step(remote=remote, undo=undo and step(undo))(run)])
    return Controller(name, CONFIG_MAP, workflow, watches=watches, status=None, **options)


async def has(ctx, suffix):
    return await ctx.get(SERVICE_ACCOUNT, f"{ctx.key.name}-{suffix}")


async def make(ctx, suffix, **labels):
    await ctx.create(SERVICE_ACCOUNT, manifest(SERVICE_ACCOUNT, f"{ctx.key.name}-{suffix}", of=ctx.key.name, **labels))


async def take_first_for_both(ctx):
    if not await has(ctx, "first"):
        await make(ctx, "first")
        await make(ctx, "second")


async def name_at_random(ctx):
    if "made" not in annotations_of(ctx.raw):
        try:
            await make(ctx, secrets.token_hex(4))
        except ApiError:
            await ctx.delete(SERVICE_ACCOUNT, await has(ctx, "bystander"))  # "it must be in the way"
            raise
        await ctx.update(CONFIG_MAP, ctx.raw, {"metadata": {"annotations": {"made": "yes"}}})


async def copy_once_from_cache(ctx):
    if not await has(ctx, "first"):
        await make(ctx, "first", configured="yes" if ctx.key in map(Key.of, await ctx.list(SECRET)) else "no")


seen_draining = set()


def note_draining(_, secret):
    if "draining" in labels_of(secret):
        seen_draining.add(Key.of(secret))
    return [Key.of(secret)]


async def act_on_a_passing_state(ctx):
    if not await has(ctx, "first"):
        await make(ctx, "first")
    if ctx.key in seen_draining and not await has(ctx, "second"):
        await make(ctx, "second")


async def remove_noted(ctx):
    if (noted := annotations_of(ctx.raw).get("made")) and (child := await has(ctx, noted)):
        await ctx.delete(SERVICE_ACCOUNT, child)


async def move_by_a_note(ctx):
    wanted = ctx.raw["data"]["wanted"]
    if annotations_of(ctx.raw).get("made") != wanted:
        await remove_noted(ctx)
        await ctx.update(CONFIG_MAP, ctx.raw, {"metadata": {"annotations": {"made": wanted}}})
    if not await has(ctx, wanted):
        await make(ctx, wanted)


forgetful = controller("forgetful", move_by_a_note, undo=remove_noted)
mindful = controller("mindful", move_by_a_note, undo=remove_noted, records=["made"])
hasty = controller("hasty", name_at_random, remote=True)
halfway = controller("halfway", take_first_for_both)
strict = controller("strict", take_first_for_both)
careless = controller("careless", name_at_random)
trusting = controller("trusting", copy_once_from_cache)
edgy = controller("edgy", act_on_a_passing_state, note_draining)


class Scenario:
    """A ConfigMap with a Secret, which is drained and deleted. The snapshot has only the two well-known children."""

    def __init__(self, controller, created, changed):
        self.labels, self.children = {"faulty": controller}, {"create": created, "change": changed, "delete": changed}

    def prepare(self, lab):
        lab.cluster.apply(manifest(NAMESPACE, HOME))
        return []

    def create(self, lab, name):
        lab.cluster.apply(manifest(SECRET, name, **self.labels))
        lab.cluster.apply(manifest(SERVICE_ACCOUNT, f"{name}-bystander"))
        lab.cluster.apply(manifest(CONFIG_MAP, name, **self.labels))

    def change(self, lab, name):
        lab.cluster.apply(manifest(SECRET, name, **self.labels, draining="yes"))
        lab.cluster.delete(SECRET, name, HOME)

    def delete(self, lab, name):
        lab.cluster.delete(CONFIG_MAP, name, HOME)

    def converged(self, lab, name, phase):
        return len(lab.cluster.list(SERVICE_ACCOUNT, HOME, {"of": name})) >= self.children[phase]

    def snapshot(self, lab, name):
        found = {suffix: lab.cluster.get(SERVICE_ACCOUNT, f"{name}-{suffix}", HOME) for suffix in ("first", "second")}
        return {suffix: labels_of(child).get("configured", "there") for suffix, child in found.items() if child}

    def cleanup(self, lab, name):
        for child in lab.cluster.list(SERVICE_ACCOUNT, HOME, {"of": name}):
            lab.cluster.delete(child)
        for kind, each in ((CONFIG_MAP, name), (SECRET, name), (SERVICE_ACCOUNT, f"{name}-bystander")):
            lab.cluster.delete(kind, each, HOME)


class Move(Scenario):
    """The ConfigMap asks for the first child, then for the second in its place, and takes that along when it goes."""

    def create(self, lab, name):
        lab.cluster.create(manifest(CONFIG_MAP, name, **self.labels) | {"data": {"wanted": "first"}})

    def change(self, lab, name):
        lab.cluster.patch(CONFIG_MAP, name, HOME, {"data": {"wanted": "second"}})

    def converged(self, lab, name, phase):
        if phase == "delete":
            return not lab.cluster.get(CONFIG_MAP, name, HOME)
        return ("first" if phase == "create" else "second") in self.snapshot(lab, name)
