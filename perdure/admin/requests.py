"""Starts, approves and aborts runs, by annotations that are written with the user's own credentials.

An annotation holds one value, so none is replaced before the operator has taken note of it.
"""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from perdure.admin import targets
from perdure.admin.fleet import Fleet
from perdure.admin.selection import Choice
from perdure.base.errors import UsageError
from perdure.base.text import clip, instead_of
from perdure.engine.procedures import onlooker, triggers
from perdure.objects.errors import ApiError
from perdure.objects.fields import annotations_of, suspended, terminating
from perdure.objects.kind import Json
from perdure.objects.names import ABORT, APPROVE, START
from perdure.objects.runs import OpenRun, Record, records_of

_PAUSE = 0.2
_MOST_LISTED = 10
_LONGEST_QUESTION = 100


class Option(NamedTuple):
    """A value that an annotation could be given."""

    value: str
    words: tuple[str, ...]
    """Others by which the user may name it."""
    about: str = ""
    given: bool = False


class Requests:
    """For one object. Each method returns what the user is to be told."""

    def __init__(self, fleet: Fleet, choice: Choice, seconds: float) -> None:
        self._target = targets.one_object(choice.candidates)
        self._controllers = [each.controller for each in choice.candidates if not each.key.kind]
        self._procedures = [name for each in self._controllers for name in each.workflow.procedures]
        self._fleet, self._seconds = fleet, seconds
        self._obj: Json = {}

    async def start(self, procedure: str) -> str:
        if procedure not in self._procedures:
            known = f"only {', '.join(self._procedures)}" if self._procedures else "nor any other"
            problem = f"{self._target} has no procedure {procedure!r}, {known}"
            raise UsageError(". ".join(filter(None, (problem, instead_of(procedure, self._procedures)))))
        await self._read()
        value = f"{procedure}/{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"

        def wanted() -> bool:
            if terminating(self._obj):
                raise UsageError(f"{self._target} is being deleted, so no run begins")
            return True

        await self._set(START, value, wanted, self._start_is_unheard)
        after = "".join(f", to follow run {run.id}" for name, run in self._runs() if name == procedure)
        return self._told(f"a run of {procedure} was requested{after}")

    async def approve(self, which: str) -> str:
        chosen = await self._answer(APPROVE, self._questions, which, "question")
        return self._told(f"{chosen.value} was approved{' already' * chosen.given} ({chosen.about})")

    async def abort(self, which: str) -> str:
        chosen = await self._answer(ABORT, self._open_runs, which, "run")
        return self._told(f"run {chosen.value} " + ("is being rolled back already" if chosen.given else "was aborted"))

    def _questions(self) -> list[Option]:
        return [
            Option(run.token(name), (procedure, run.id, name, f"{procedure}/{name}"), text)
            for procedure, run in self._runs()
            for name, text in run.questions().items()
        ]

    def _open_runs(self) -> list[Option]:
        return [Option(run.id, (name,), given=run.leaving and not run.foreign) for name, run in self._runs()]

    async def _answer(self, key: str, options: Callable[[], list[Option]], which: str, noun: str) -> Option:
        """The choice is made once, so whatever opens meanwhile is never answered in its place."""
        await self._read()
        chosen = self._choose(options(), which.strip(), noun)

        def wanted() -> bool:
            now = {(each.value, each.about): each for each in options()}.get((chosen.value, chosen.about))
            if now is None:
                raise UsageError(f"{self._target}: the {noun} {chosen.value} is no longer open, so nothing was changed")
            return not now.given and self._value(key) != now.value

        def unheard() -> bool:
            return any(each.value == self._value(key) and not each.given for each in options())

        return chosen._replace(given=not await self._set(key, chosen.value, wanted, unheard))

    def _choose(self, options: Sequence[Option], which: str, noun: str) -> Option:
        if not options:
            if any(record.run for each in self._controllers for record in records_of(each.name, self._obj)):
                raise UsageError(f"{self._target} was restored or copied, and the operator has yet to take it up")
            raise UsageError(f"{self._target} has no open {noun}")
        named = [each for each in options if each.value == which]
        named = named or [each for each in options if not which or which in each.words]
        if not named:
            raise UsageError(f"{self._target} has no open {noun} {which!r}, only {_listed(options)}")
        if len(named) > 1:
            raise UsageError(f"{self._target} has {len(named)} open {noun}s, so name one after it: {_listed(named)}")
        return named[0]

    async def _set(self, key: str, value: str, wanted: Callable[[], bool], unheard: Callable[[], bool]) -> bool:
        """Writes only onto a version of the object for which both were asked. Returns whether it was needed."""
        target, deadline = self._target, time.monotonic() + self._seconds
        while wanted():
            if unheard():
                problem = f"the operator has yet to take note of {key}={self._value(key)}, which this would replace"
                if suspended(self._obj):
                    raise UsageError(f"{target} is suspended, so {problem}. Resume it first")
                problem += ". See whether it is running, and try again"
                await asyncio.sleep(_PAUSE)
            else:
                meta = {name: self._obj["metadata"][name] for name in ("uid", "resourceVersion")}
                try:
                    patch = {"metadata": {**meta, "annotations": {key: value}}}
                    await self._fleet.client(target.controller, target.kind).patch(target.kind, target.place, patch)
                    return True
                except ApiError as error:
                    if error.status != 409:
                        raise
                    problem = "it keeps changing. Try again"
            if time.monotonic() > deadline:
                raise UsageError(f"{target}: {problem}")
            await self._read()
        return False

    async def _read(self) -> None:
        if (obj := await targets.fetch(self._fleet, self._target)) is None:
            raise await targets.not_found(self._fleet, self._target)
        if self._obj and obj["metadata"]["uid"] != self._obj["metadata"]["uid"]:
            raise UsageError(f"{self._target} has just been replaced by another of its name, so nothing was changed")
        self._obj = obj

    def _start_is_unheard(self) -> bool:
        asked, heard = triggers.requested(self._obj), triggers.request_mark(self._obj)
        records = [record for record in self._records() if record.procedure == asked]
        return asked in self._procedures and not any(heard in record.starts for record in records)

    def _value(self, key: str) -> str:
        return annotations_of(self._obj).get(key, "").strip()

    def _records(self) -> list[Record]:
        return [record for each in self._controllers for record in onlooker.own_records(each, self._obj)]

    def _runs(self) -> list[tuple[str, OpenRun]]:
        return [(record.procedure, record.run) for record in self._records() if record.run]

    def _told(self, outcome: str) -> str:
        waits = ". It is suspended, so nothing follows until `perdure resume`" if suspended(self._obj) else ""
        return f"{self._target}: {outcome}{waits}"


def _listed(options: Sequence[Option]) -> str:
    named = [each.value + (each.about and f" ({clip(each.about, _LONGEST_QUESTION)})") for each in options]
    rest = len(named) - _MOST_LISTED
    return ", ".join(named[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
