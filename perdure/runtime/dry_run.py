"""`perdure run --dry-run`: the watches and the steps, with previews in place of workflows."""

from __future__ import annotations

import asyncio
import logging
import re

from perdure.durable.messages import Wake
from perdure.engine.binding import Binding
from perdure.engine.differences import differences
from perdure.engine.preview import Findings, Preview
from perdure.objects.fields import TIME_PATTERN
from perdure.objects.kind import Key
from perdure.runtime.startup import Startup
from perdure.runtime.wakes.queue import Entry, Queue
from perdure.runtime.wakes.router import Router
from perdure.runtime.wakes.watcher import first_lists
from perdure.telemetry import logs

log = logging.getLogger(__name__)

_AT_ONCE = 4
_PAUSE = 1  # between two previews of one object
_TIMES = re.compile(rf"{TIME_PATTERN}|\b\d{{10}}\b")


async def dry_run(startup: Startup) -> None:
    """Runs until it is cancelled. It never connects to Temporal, so it cannot take a real worker's tasks."""
    startup.start((f"the dry run of {each.controller.name}", _Reporter(each).run) for each in startup.bindings)
    await startup.finish()
    await asyncio.Future()


class _Reporter:
    """Logs what each object's pass would do, and again only when that differs."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self._queue = binding, Queue()
        self._told: dict[Key, int] = {}
        self._changing: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._unseen: set[Key] = set()
        self._total = 0

    async def run(self) -> None:
        await first_lists(self._binding)
        primary = self._binding.informers[self._binding.controller.kind]
        self._unseen = set(primary.store.objects)
        self._total = len(self._unseen)
        if primary.synced and not self._unseen:
            self._sum_up()
        with Router(self._binding, self._queue) as router:
            router.everything("the start")
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_AT_ONCE):
                    tasks.create_task(self._serve())

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            key, entry = await self._queue.take()
            findings = Findings()
            preview = Preview(self._binding, key, findings)
            try:
                await preview.run()
                with logs.about(controller=self._binding.controller.name, object=str(key)):
                    self._report(key, findings)
            finally:
                # An object with work costs requests each time, and here its work never gets done.
                if key in self._changing and entry.live:
                    loop.call_later(_PAUSE, self._queue.done, key)
                else:
                    self._queue.done(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if preview.after is not None:
                again = Entry(Wake(), live=False)
                self._timers[key] = loop.call_later(max(preview.after, _PAUSE), self._queue.put, key, again)
            if key in self._unseen:
                self._unseen.remove(key)
                if not self._unseen:
                    self._sum_up()
            await asyncio.sleep(0)  # a preview of a settled object never yields by itself

    def _report(self, key: Key, findings: Findings) -> None:
        found = [(each, each.lines()) for each in differences(findings)]
        remarks = findings.all_remarks()
        gist = [(each.summary, [line for line in lines if line[0] != " "]) for each, lines in found]
        told, was_changing = hash(_TIMES.sub("", repr((gist, remarks)))), key in self._changing
        (self._changing.add if found else self._changing.discard)(key)
        if self._told.pop(key, None) != told:
            for each, lines in found:
                with logs.about(step=each.by.step):
                    log.info("would %s", each.summary)
                    for line in lines:
                        log.debug("%s", line)
            for remark in remarks:
                with logs.about(step=remark.by.step):
                    level = logging.INFO if remark.outcome in ("waiting", "suspended") else logging.WARNING
                    log.log(level, "%s: %s", remark.outcome, remark.message)
            if was_changing and not found:
                log.info("nothing would change any more")
        if found or remarks:
            self._told[key] = told

    def _sum_up(self) -> None:
        controller, changing = self._binding.controller, sum(not key.kind for key in self._changing)
        log.info(
            "dry run of %s: %d of %d %s would cause changes; still watching",
            *(controller.name, changing, self._total, controller.kind.plural),
        )
