"""`children`: a step made of a function that returns the objects that should exist."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from perdure.base.errors import Refused, UsageError, Waiting
from perdure.objects import merge, readiness
from perdure.objects.fields import owners_under, terminating
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.model import Model
from perdure.objects.names import CHILD, OWNER
from perdure.objects.patches import Exactly
from perdure.objects.resource import Resource, as_kind
from perdure.objects.secrets import is_secret
from perdure.sdk import ownership, pruning
from perdure.sdk.context import Context
from perdure.sdk.functions import Source, ask, require_parameters, require_source
from perdure.sdk.ownership import Note, Owner, title
from perdure.sdk.pruning import Child, ChildrenStep, Identity, Wishes
from perdure.sdk.steps import Step, step_name

_CONFLICT_SECONDS = 15  # an object without our label is not watched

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

    async def wanted(self, ctx: Context[Any, Any]) -> dict[Identity, Child]:
        wanted: dict[Identity, Child] = {}
        for child in self._manifests(ctx, await ask(self.source, ctx)):
            if wanted.setdefault(child.identity, child) is not child:
                raise _mistake(f"it wants {child} twice")
        return wanted

    async def ensure(self, ctx: Context[Any, Any]) -> None:
        wanted, others, stored = await self.wanted(ctx), Wishes(ctx, self.step), list[Child]()
        await pruning.note_kinds(ctx, wanted.values())

        async def apply(child: Child) -> None:
            if obj := await self._apply(ctx, child, others):
                stored.append(Child(child.kind, obj))

        # If a new child cannot be made, the one that it was to replace stays.
        await ctx.each(wanted.values(), apply)
        await others.prune([child for child in await self._present(ctx) if child.identity not in wanted])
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

    async def _apply(self, ctx: Context[Any, Any], wanted: Child, others: Wishes) -> Json | None:
        (kind, manifest), child = wanted, str(wanted)
        owner, key = Owner(ctx, kind), Key.of(manifest)
        note = Note(owner=str(ctx.key), child=child, label=owner.label, step=self.step, fields=merge.shape(manifest))
        found = await ctx.get(kind, key.name, key.namespace)
        before = found and owner.note_on(found)
        anothers = bool(before and await others.may_want(before.step, wanted))
        # The fields that this release no longer sets may be those that a newer one has just added.
        sparing = bool(before and not anothers and before.fields != note.fields and await ctx.superseded())

        def marked(body: Json, stored: Json | None) -> Json:
            meta = dict(body.get("metadata", {}))
            meta["labels"] = {**(meta.get("labels") or {}), OWNER: owner.label}
            meta["annotations"] = {**(meta.get("annotations") or {}), CHILD: note.text()}
            if owner.can_refer(manifest):
                meta["ownerReferences"] = owners_under(ctx.kind, ctx.raw, stored)
            return {**body, "metadata": meta}

        def ours(stored: Json) -> bool:
            return owner.owns(stored) and (terminating(stored) or not anothers)

        def correct(stored: Json) -> Json:
            last = before or note
            note.rewritten, note.fields = last.rewritten, last.fields if sparing else note.fields
            return marked(merge.changes(manifest, stored, {} if sparing else last.fields, last.rewritten), stored)

        stored = await ctx.ensure(kind, marked(manifest, None), ours=ours, correct=correct)
        if stored is None:
            await _give_way(ctx, kind, manifest)
            return None
        # What differs even now is the server's doing. Noting that keeps the child settled, also after a restart.
        rewritten = dict(merge.rewritten(manifest, stored))
        if news := [path for path, mark in rewritten.items() if mark not in note.rewritten]:
            ctx.warn(f"the API server changed or dropped {', '.join(news)} of {child}")
        note.rewritten = sorted(rewritten.values())
        return await ctx.update(kind, stored, {"metadata": {"annotations": {CHILD: note.text()}}})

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
                raise Waiting(f"{child} is not ready", reason="ChildNotReady")
        elif lack := readiness.lacks(*child):
            raise Waiting(f"{child} is not ready: {lack}", reason="ChildNotReady", after=readiness.patience(child.obj))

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
    if unknown := given.keys() - {"name", "namespace", "labels", "annotations"}:
        raise _mistake(f"a {kind.name} sets metadata.{min(unknown)}, which is not a child's to set")
    meta = {"name": owner.name, **given, "namespace": given.get("namespace") or owner.namespace}
    if not kind.namespaced:
        del meta["namespace"]
    elif not meta["namespace"]:
        raise _mistake(f"{kind.name} {meta['name']} needs a namespace, since its owner has none")
    if not (isinstance(meta["name"], str) and meta["name"]):
        raise _mistake(f"a {kind.name} has no name")
    for field in meta.keys() & {"labels", "annotations"}:
        meta[field] = dict(meta[field] or {})  # never `Exactly`: Perdure's own marks are there too
    body = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "status")}
    if is_secret(kind) and (texts := body.pop("stringData", None)):
        if not all(isinstance(text, str) for text in texts.values()):
            raise _mistake(f"the stringData of Secret {meta['name']} has a value that is not a string")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        body["data"] = type(texts)({**(body.get("data") or {}), **encoded})
    return {**body, "metadata": meta}


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return value.to_json()
    if isinstance(value, Mapping):
        return (Exactly if isinstance(value, Exactly) else dict)({key: _plain(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or type(value) in (str, int, bool) else to_jsonable_python(value)


def _mistake(message: str) -> Refused:
    return Refused(message, reason="InvalidChild")
