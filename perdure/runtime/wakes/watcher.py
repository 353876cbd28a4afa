"""All that sends one controller's wakes. With leader election, it runs only on the leader."""

from __future__ import annotations

import asyncio
import contextlib

from temporalio.service import RPCError

from perdure.durable.messages import Wake
from perdure.engine.binding import Binding
from perdure.engine.calls import is_action
from perdure.objects.errors import ApiError
from perdure.objects.kind import LOCAL, Key
from perdure.runtime.temporal.runs import Runs
from perdure.runtime.temporal.workflows import Workflows
from perdure.runtime.wakes.audit import Audit
from perdure.runtime.wakes.dispatcher import Dispatcher
from perdure.runtime.wakes.neighbours import RollCalls
from perdure.runtime.wakes.protections import Protections
from perdure.runtime.wakes.router import Router
from perdure.runtime.wakes.runs import RunDispatcher
from perdure.runtime.wakes.unheard import Unheard

_CAUSE = "the operator's start"
_PATIENCE = 10


class Watcher:
    def __init__(self, binding: Binding, workflows: Workflows, audit_interval: float) -> None:
        self.binding = binding
        self.workflows = workflows
        self.dispatcher = Dispatcher(
            binding, workflows.wake, workflows.hand_over, Unheard(workflows.running), workflows.backlog
        )
        self.audit = Audit(binding, workflows, self.dispatcher.roster, audit_interval)
        self.runs = RunDispatcher(binding, Runs(binding, workflows), audit_interval)
        self.running = False

    def audit_now(self) -> None:
        self.audit.now()
        self.runs.audit_now()

    async def wake_reader(self, key: Key, step: str, wake: Wake) -> bool:
        """Wakes the workflow that a step, or an action, belongs to. False if Temporal did not accept that."""
        if not is_action(step):
            return await self.workflows.wake(key, wake)
        with contextlib.suppress(RPCError, ApiError):
            await self.runs.stir(key, step.partition("/")[0])
            return True
        return False

    async def run(self) -> None:
        await first_lists(self.binding)
        listed = self.dispatcher.roster.listed
        listed.clear()
        with Router(self.binding, self.dispatcher.queue) as router:
            self.running = True
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self.dispatcher.run())
                    tasks.create_task(self.audit.run(router))
                    if self.binding.controller.workflow.procedures:
                        tasks.create_task(self.runs.run())
                    if self.binding.referred.finalizers:
                        tasks.create_task(Protections(self.binding).run())
                    router.newest(_CAUSE)
                    tasks.create_task(RollCalls(self.binding).run())
                    # Whether an object is settled depends on its workflow too, but work must not wait long for that.
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(listed.wait(), _PATIENCE)
                    if not listed.is_set():
                        router.everything(_CAUSE)
                        await listed.wait()
                    router.everything(_CAUSE)
            finally:
                self.running = False


async def first_lists(binding: Binding) -> None:
    """Waits until every watch has tried to list, but only so long for another cluster."""
    for informer in sorted(binding.watches.values(), key=lambda each: each.selection.kind.cluster != LOCAL):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(
                informer.tried.wait(), None if informer.selection.kind.cluster == LOCAL else _PATIENCE
            )
