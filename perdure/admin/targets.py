"""Finds the controller and the object that `KIND/NAME` means."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.admin.fleet import Fleet
from perdure.base.errors import Unconfigured, UsageError
from perdure.objects.errors import ApiError
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.sdk.controller import Controller


@dataclass(frozen=True)
class Target:
    controller: Controller
    kind: Kind
    key: Key
    """The workflow's key, which has a kind if it is a sweep."""

    @property
    def place(self) -> Key:
        return self.key._replace(kind="")

    def __str__(self) -> str:
        return f"{self.kind.name} {self.place}"


def split(words: Sequence[str]) -> tuple[str, str]:
    kind, _, name = "/".join(words).partition("/")
    if not (kind and name) or "/" in name:
        raise UsageError(f"expected KIND/NAME or KIND NAME, not {' '.join(words)!r}; a namespace goes in -n")
    return kind.lower(), name


async def candidates(fleet: Fleet, words: Sequence[str], namespace: str) -> list[Target]:
    """Every workflow that could be meant, sweeps last. KIND is as for kubectl, or a controller's name."""
    word, name = split(words)
    kinds = [(controller, controller.kind) for controller in fleet.controllers]
    kinds += [
        (controller, kind)
        for controller in fleet.controllers
        for kind, watch in controller.watched.items()
        if controller.workflow.sweep and watch.writes and kind != controller.kind
    ]
    found = [(controller, kind) for controller, kind in kinds if word in _spellings(controller, kind)]
    found = found or [(controller, kind) for controller, kind in kinds if word in await _short_names(fleet, kind)]
    if not found:
        known = ", ".join(sorted({controller.kind.name.lower() for controller in fleet.controllers}))
        raise UsageError(f"no controller manages {word!r}, only {known}; for your own, give --controllers module:name")
    targets, unplaced = [], None
    for controller, kind in found:
        try:
            where = (namespace or await _usual_namespace(fleet, controller, kind)) if kind.namespaced else ""
            targets.append(Target(controller, kind, Key(where, name, "" if kind == controller.kind else kind.name)))
        except Unconfigured as error:
            unplaced = error
    if not targets:
        raise UsageError(f"give the namespace with -n, or the controller's flags: {unplaced}")
    return targets


async def in_charge(fleet: Fleet, targets: Sequence[Target]) -> Target:
    """Of several that could be meant, the one with an open workflow, or else the first that could run here."""
    if len(targets) == 1:
        return targets[0]
    running = [each for each in targets if await (await fleet.workflows(each.controller)).standing(each.key)]
    if len(running) > 1:
        names = " and ".join(each.controller.name for each in running)
        raise UsageError(f"{names} both have a workflow for {running[0]}: choose one with --controllers")
    return (running or [each for each in targets if await fleet.could_run(each.controller)] or targets)[0]


async def fetch(fleet: Fleet, target: Target) -> Json | None:
    return await fleet.client(target.controller, target.kind).get(target.kind, target.place)


async def not_found(fleet: Fleet, target: Target) -> UsageError:
    elsewhere: list[Json] = []
    if target.kind.namespaced:
        name = target.key.name.translate({ord(special): f"\\{special}" for special in "\\,="})
        with contextlib.suppress(ApiError):
            client = fleet.client(target.controller, target.kind)
            elsewhere = await client.list(target.kind, query={"fieldSelector": f"metadata.name={name}"})
    hint = " or ".join(f"-n {Key.of(each).namespace}" for each in elsewhere[:5])
    return UsageError(f"there is no {target}" + (f"; try {hint}" if hint else ""))


async def completions(fleet: Fleet, begun: str, namespace: str) -> list[str]:
    """For a shell: the kinds, or once a kind is certain, its objects."""
    word = begun.partition("/")[0].lower()
    found = {
        word if word in _spellings(each, each.kind) and "/" in begun else each.kind.name.lower(): each
        for each in fleet.controllers
    }
    found = {name: each for name, each in found.items() if (name == word if "/" in begun else name.startswith(word))}
    if len(found) != 1:
        return [f"{name}/" for name in found]
    [(name, controller)] = found.items()
    where = namespace or await _usual_namespace(fleet, controller, controller.kind)
    listed = await fleet.client(controller, controller.kind).list(controller.kind, where)
    return [f"{name}/{Key.of(obj).name}" for obj in listed]


def _spellings(controller: Controller, kind: Kind) -> set[str]:
    suffixes = ("", f".{kind.group}", f".{kind.version}.{kind.group}")
    names = {stem + suffix for stem in (kind.name.lower(), kind.plural) for suffix in suffixes}
    if kind != controller.kind:
        return names
    short = controller.model.crd()["spec"]["names"].get("shortNames", ()) if controller.model else ()
    return {*names, *short, controller.name}


async def _short_names(fleet: Fleet, kind: Kind) -> list[str]:
    served = await fleet.resources(fleet.clusters.local, kind.api_version) if kind.cluster == LOCAL else []
    return [name for each in served if each["name"] == kind.plural for name in each.get("shortNames") or ()]


async def _usual_namespace(fleet: Fleet, controller: Controller, kind: Kind) -> str:
    return fleet.namespace(controller, kind) or await fleet.default_namespace()
