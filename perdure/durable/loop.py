"""The workflow of one object. It serves every controller, under that controller's workflow type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.common import RawValue
from temporalio.converter import PayloadConverter
from temporalio.worker import HandleQueryInput, WorkflowInboundInterceptor

from perdure.durable import display, names, search
from perdure.durable.calls import until
from perdure.durable.messages import Records, Standing, State, Wake, newest
from perdure.durable.passes import Pass

# A worker that has not cached a run replays it, so runs are kept short.
_SHORT_HISTORY, _LONG_HISTORY = 40, 200
_KEPT_PASSES = 5
_FREE_STRIKES, _STRIKE_SECONDS, _LONGEST_HOLD = 5, 2, 4
_PLAIN = Wake(causes=["a signal"], urgent=True)


@workflow.defn(dynamic=True)
class ObjectWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        self._state = workflow.payload_converter().from_payload(args[0].payload, State)
        self._calmed_at = 0.0

    @workflow.signal(name=names.SIGNAL)
    def wake(self, wake: Wake = _PLAIN) -> None:
        """Looks at the object again. It needs no input."""
        wake, pending = wake or _PLAIN, self._state.pending
        self._state.pending = pending.merged(wake) if pending else wake

    @workflow.update(name=names.UPDATE)
    def wake_at_once(self, wake: Wake = _PLAIN) -> None:
        """The same, for less: Temporal stores it together with the pass. It needs a worker to be there."""
        self.wake(wake)

    @workflow.signal(name=names.KEEP)
    def keep(self, records: Records) -> None:
        """For steps alone, which send it before an outside call, since their result may never arrive."""
        if records.uid == self._state.uid:
            self._state.records = records.or_newer(self._state.records)

    @workflow.signal(name=names.KEEP_RUN)
    def keep_run(self, records: Records) -> None:
        """For the object's runs alone. They may send thousands, and only a pass lets the history be cut."""
        self._state.uid = self._state.uid or records.uid
        self.keep(records)
        if self._outgrown():
            self.wake(Wake(causes=["a run's progress"]))

    @workflow.signal(name=search.SIGNAL)
    def index(self) -> None:
        """For the operator alone, which sends it once Temporal accepts the search attributes. It starts no pass."""
        state, info = self._state, workflow.info()
        # A patch for each signal, since a release that ignored an earlier one must not settle it for the whole run.
        if not state.searchable and workflow.patched(f"search-attributes-{info.get_current_history_length()}"):
            state.searchable = True
            pairs = search.attributes(info.task_queue, state.standing)
            workflow.upsert_search_attributes([pair.key.value_set(pair.value) for pair in pairs])

    @workflow.query(name=names.QUERY)
    def describe(self) -> State:
        """Where the object stands, and its last passes."""
        return self._state

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> None:
        state = self._state
        if not state.number and not state.pending:
            self.wake()  # a reset can drop the signal that started the run
        while True:
            gone = await self._pass(*await self._next())
            # Nothing is awaited between this test and the end of the run, so no wake is lost.
            if gone and not state.pending:
                return
            if self._outgrown():
                # Unless it is given, the next run gets the memo that this one began with.
                workflow.continue_as_new(state, memo={names.MEMO: state.standing})

    def _outgrown(self) -> bool:
        # The next run's first task can be a second late, which a pending wake should not have to bear.
        longest = _LONG_HISTORY if self._state.pending else _SHORT_HISTORY
        return workflow.info().get_current_history_length() >= longest

    async def _next(self) -> tuple[Wake, bool]:
        """Waits for the next reason to look, and says whether that is a timed check."""
        state = self._state
        due = min(filter(None, (state.resume_at, state.check_at)), default=None)
        check = due == state.check_at
        label = "Next check" if check else f"Wait: {display.label(state.standing.message)}"
        await until(lambda: state.pending is not None, due and due - workflow.time(), label)
        if state.pending is None:
            return Wake(causes=["the timed check" if check else "a timer"]), check
        if workflow.time() > self._calmed_at:
            state.strikes = 0
        if state.strikes >= _FREE_STRIKES:
            hold = min(state.strikes - _FREE_STRIKES + 1, _LONGEST_HOLD)
            await until(lambda: bool(state.pending and state.pending.urgent), hold, "Slow down")
        wake, state.pending = state.pending, None
        return wake, wake.check

    async def _pass(self, wake: Wake, check: bool) -> bool:
        """Returns whether the workflow has nothing left to look after."""
        state = self._state
        state.number += 1
        state.versions = newest(state.versions, wake.versions)
        if wake.urgent:
            state.backoffs, state.failing_since = 0, {}
        this = Pass(state, wake, self._publish)
        await this.run(check=check)
        troubled = this.stale or bool(this.failures)
        state.strikes = state.strikes + 1 if troubled else 0
        self._calmed_at = workflow.time() + _STRIKE_SECONDS
        if not this.stale:
            self._publish(this.standing)
            this.record.phase = state.standing.phase
        self._remember(this, check)
        since = state.unsettled_since or wake.since
        state.unsettled_since = since if this.record.phase in ("Reconciling", "Retrying", "Waiting") else 0
        if not workflow.unsafe.is_replaying() and (observe := workflow.extern_functions().get(names.OBSERVER)):
            observe(state.standing, this.record, state.versions, since, self._outgrown())
        if not troubled:
            state.backoffs = 0
            if check and this.plan.repeats and this.idle and not (state.pending or self._outgrown()):
                await this.keep_checking()
            return state.standing.phase == "Gone"
        if this.stale:
            # What the wake asked for is still to be done.
            state.pending = Wake(causes=wake.causes, trace=this.record.trace).merged(state.pending or Wake())
        elif not state.pending:
            await this.retry()
            state.pending = state.pending or Wake(causes=["a retry"])
        return False

    def _remember(self, this: Pass, check: bool) -> None:
        passes = self._state.passes
        if check and passes and passes[-1].causes == this.record.causes and not passes[-1].changes:
            passes.pop()  # idle checks would push out the passes that did something
        self._state.passes = [*passes, this.record][-_KEPT_PASSES:]

    def _publish(self, standing: Standing) -> None:
        state, before = self._state, self._state.standing
        if standing.gist != before.gist:
            moved = standing.phase != before.phase
            state.standing = standing.model_copy(update={"since": workflow.time() if moved else before.since})
            workflow.upsert_memo({names.MEMO: state.standing})
            if moved and state.searchable:
                workflow.upsert_search_attributes([names.PHASE.value_set(standing.phase)])


class Details(WorkflowInboundInterceptor):
    """Writes the UI's text when that is asked for. To keep it current would slow every pass and every replay."""

    async def handle_query(self, input: HandleQueryInput) -> Any:
        answer = await super().handle_query(input)
        if input.query == "__temporal_workflow_metadata":
            plain = PayloadConverter.default  # the UI reads it without our converter
            metadata = plain.from_payload(answer.payload, WorkflowMetadata)
            metadata.current_details = display.details(workflow.instance().describe())
            return RawValue(plain.to_payload(metadata))
        return answer
