"""`children`: a step made of a function that returns the objects that should exist."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from perdure.base.errors import Refused, UsageError, Waiting
from perdure.objects import readiness
from perdure.objects.fields import finalizers_of, terminating
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.model import Model
from perdure.objects.names import CHILD
from perdure.objects.patches import like
from perdure.objects.resource import Resource, as_kind
from perdure.objects.secrets import is_secret
from perdure.sdk import jobs, ownership, pruning
from perdure.sdk.context import Context
from perdure.sdk.functions import Source, ask, require_parameters, require_source
from perdure.sdk.ownership import SETTABLE, Owner, title
from perdure.sdk.pruning import Child, ChildrenStep, Identity, Wishes
from perdure.sdk.steps import Step, step_name
from perdure.sdk.upkeep import Guests, Upkeep

_CONFLICT_SECONDS = 15  # an object without our label is not watched
_COLLECTING = frozenset(("foregroundDeletion", "orphan"))  # Kubernetes is deleting the children, or setting them free

Manifests = Json | Resource | Iterable[Json | Resource]


def children(
    *kinds: Kind | type[Resource], name: str = "", ready: bool | Callable[[Json], bool] = False, finalize: bool = False
) -> Callable[[Source[Manifests]], Step]:
    """Makes a step of a function that returns, or yields, the manifests of the children that an object wants.

    They are created, watched, repaired and, once no longer wanted, deleted; so are their fields. An object that has
    a wanted name but is not ours is left alone, and the step waits. A plain function is given the object. An async
    one is given the context, and can read settings and other objects. Either must only compute, and give the same
    answer for the same input: it is called whenever anything changes.

    `kinds` are all that the function may return. With `ready`, the step waits until each child is ready: by its
    status, or by that function. With `finalize`, a deletion waits until the step has deleted its children, which is
    otherwise left to Kubernetes. That is needed for children in other namespaces, and implied for kinds that are
    cluster-scoped or in another cluster.
    """
    known = tuple(map(as_kind, kinds))
    if not known or not all(isinstance(kind, Kind) for kind in known):
        raise UsageError("children needs the kinds that its function returns, as in @children(DEPLOYMENT, SERVICE)")

    def declare(source: Source[Manifests]) -> Step:
        called = name or step_name(source)
        require_source(f"step {called}", source)
        if not isinstance(ready, bool):
            require_parameters(f"step {called}: `ready`", ready, "a child")
        if len({(kind.api_version, kind.name) for kind in known}) < len(known):
            raise UsageError(f"step {called} names a kind twice: give each cluster a step of its own")
        held = finalize or any(kind.cluster != LOCAL or not kind.namespaced for kind in known)
        family = _Family(called, known, source, ready, held)
        remote = any(kind.cluster != LOCAL for kind in known)
        undo = Step(f"delete-{called}", family.delete, remote) if held else None
        watches = [ownership.watch(kind) for kind in known]
        return ChildrenStep(called, family.ensure, remote, undo=undo, watches=watches, family=family)

    return declare


@dataclass(frozen=True)
class _Family:
    step: str
    kinds: tuple[Kind, ...]
    source: Source[Manifests]
    ready: bool | Callable[[Json], bool]
    held: bool
    guests: Guests = field(default_factory=partial(Guests, 5000), compare=False)

    async def wanted(self, ctx: Context[Any, Any]) -> dict[Identity, Child]:
        wanted: dict[Identity, Child] = {}
        for child in self._manifests(ctx, await ask(self.source, ctx)):
            if wanted.setdefault(child.identity, child) is not child:
                raise _mistake(f"it wants {child} twice")
        return wanted

    async def ensure(self, ctx: Context[Any, Any]) -> None:
        if terminating(ctx.raw) and not _COLLECTING.isdisjoint(finalizers_of(ctx.raw)):
            return
        wanted, others, stored = await self.wanted(ctx), Wishes(ctx, self.step), list[Child]()
        await pruning.note_kinds(ctx, wanted.values())

        async def apply(child: Child) -> None:
            if made := await self._apply(ctx, child, others):
                stored.append(made)

        # If a new child cannot be made, the one that it was to replace stays.
        await ctx.each(wanted.values(), apply)
        await others.prune([child for child in await self._present(ctx) if child.identity not in wanted])
        for kind in self.kinds:
            if jobs.are_remembered(ctx, kind):
                await jobs.forget_others(ctx, kind, wanted, others)
        if self.ready:
            await ctx.each(stored, self._require_ready)

    async def delete(self, ctx: Context[Any, Any]) -> None:
        doomed: list[Child] = []
        for kind in self.kinds:
            owner, steps = Owner(ctx, kind), pruning.families(ctx.controller, kind)
            for child, note in await pruning.living(ctx, kind):
                maker = steps.get(note.step, self)
                if maker is self or not (maker.held or owner.can_refer(child.obj)):
                    doomed.append(child)
        await ctx.each(doomed, partial(pruning.remove, ctx))

    async def _apply(self, ctx: Context[Any, Any], wanted: Child, others: Wishes) -> Child | None:
        """Returns what its readiness is to be judged by, if anything."""
        remembered = jobs.are_remembered(ctx, wanted.kind)
        if remembered and (ending := await jobs.expired(ctx, wanted)):
            return jobs.as_failed(wanted) if ending == "Failed" else None
        if (stored := await Upkeep(ctx, self.step, wanted, self.guests).apply(others)) is None:
            await _give_way(ctx, *wanted)
            return None
        if remembered:
            await jobs.note(ctx, wanted, stored)
        return Child(wanted.kind, stored)

    async def _present(self, ctx: Context[Any, Any]) -> list[Child]:
        """The children that this step made. The last step with a kind also has those whose step has gone."""
        found = []
        for kind in self.kinds:
            owner, steps = Owner(ctx, kind), list(pruning.families(ctx.controller, kind))
            for obj in await ctx.find(ownership.by_label(kind), owner.label):
                if (note := owner.note_on(obj)) and self.step == (note.step if note.step in steps else steps[-1]):
                    found.append(Child(kind, obj))
        return found

    async def _require_ready(self, child: Child) -> None:
        if callable(self.ready):
            if not self.ready(child.obj):
                raise Waiting(f"{child} is not ready", reason=readiness.NOT_READY)
        elif lack := readiness.lacks(*child):
            raise Waiting(
                f"{child} is not ready: {lack}", reason=readiness.NOT_READY, after=readiness.patience(child.obj)
            )

    def _manifests(self, ctx: Context[Any, Any], answer: object) -> Iterator[Child]:
        if isinstance(answer, Mapping | Resource):
            answer = [answer]
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            # A forgotten `return` must not delete every child.
            raise _mistake(f"its function returned {type(answer).__name__}, not manifests; return [] for none")
        for item in answer:
            manifest = _plain(item)
            if not isinstance(manifest, dict):
                raise _mistake(f"its function returned {type(item).__name__} in place of a manifest")
            kind = self._kind_of(manifest)
            manifest = _completed(kind, manifest, ctx.key)
            if not (self.held or Owner(ctx, kind).can_refer(manifest)):
                raise _mistake(f"no owner reference can reach {title(kind, manifest)}: declare finalize=True")
            yield Child(kind, manifest)

    def _kind_of(self, manifest: Json) -> Kind:
        version, name = manifest.get("apiVersion"), manifest.get("kind")
        fitting = [kind for kind in self.kinds if version in (None, kind.api_version) and name in (None, kind.name)]
        if len(fitting) != 1:
            said = f"is a {' '.join(filter(None, (version, name)))}" if name else "has no `kind`"
            declared = ", ".join(f"{kind.api_version} {kind.name}" for kind in self.kinds)
            raise _mistake(f"a manifest {said}, and must be one of: {declared}")
        return fitting[0]


async def _give_way(ctx: Context[Any, Any], kind: Kind, manifest: Json) -> None:
    """The wanted name is taken, by another step's child or by a foreign object."""
    key, child = Key.of(manifest), title(kind, manifest)
    found = await ctx.get(kind, key.name, key.namespace)
    if note := found and Owner(ctx, kind).note_on(found):
        # Not a wait: the other step may come later, and be unable to tell what it wants until this one is done.
        await ctx.event("ChildConflict", f"{child} is left to step {note.step}, which made it", warning=True)
        return
    message = f"{child} exists and does not belong to this {ctx.kind.name}, so it is left alone"
    await ctx.event("ChildConflict", message, warning=True)
    raise Waiting(message, reason="ChildConflict", after=_CONFLICT_SECONDS)


def _completed(kind: Kind, manifest: Json, owner: Key) -> Json:
    """With a name and a namespace, and in the form that the server keeps."""
    given = manifest.get("metadata") or {}
    if unknown := given.keys() - SETTABLE:
        raise _mistake(f"a {kind.name} sets metadata.{min(unknown)}, which is not a child's to set")
    meta = {"name": owner.name, **given, "namespace": given.get("namespace") or owner.namespace}
    if not kind.namespaced:
        del meta["namespace"]
    elif not meta["namespace"]:
        raise _mistake(f"{kind.name} {meta['name']} needs a namespace, since its owner has none")
    if not (isinstance(meta["name"], str) and meta["name"]):
        raise _mistake(f"a {kind.name} has no name")
    for part in meta.keys() & {"labels", "annotations"}:
        # Never `Exactly`: Perdure's own marks are there too.
        meta[part] = {name: value for name, value in (meta[part] or {}).items() if name != CHILD}
    body = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "status")}
    if is_secret(kind) and (texts := body.pop("stringData", None)):
        if not all(isinstance(text, str | None) for text in texts.values()):
            raise _mistake(f"the stringData of Secret {meta['name']} has a value that is not a string")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items() if text is not None}
        body["data"] = like(texts, {**(body.get("data") or {}), **encoded})
    return {**body, "metadata": meta}


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return value.to_json()
    if isinstance(value, Mapping):
        return like(value, {key: _plain(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return like(value, [_plain(item) for item in value])
    return value if value is None or type(value) in (str, int, bool) else to_jsonable_python(value)


def _mistake(message: str) -> Refused:
    return Refused(message, reason="InvalidChild")
