"""What is checked around every step: earlier calls, a blocked event loop, and a step that never settles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perdure.engine.calls import is_action
from perdure.engine.lookups import Lookups
from perdure.engine.rehearsal import Check, Rehearsal, Work
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError
from perdure.objects.kind import Json, Key, Kind
from perdure.sdk import slips
from perdure.sdk.access import Call, Write
from perdure.sdk.context import Context
from perdure.sdk.procedures import at_work
from perdure.sdk.steps import TRACK, StepFunction


class _Trial(Check):
    """Two of these must meet the same inputs. So it does not probe: an outside system may well have moved on."""

    may_ask = asked = False

    async def get_live(self, kind: Kind, key: Key) -> Json | None:
        self._ask()
        return await super().get_live(kind, key)

    async def select_live(self, kind: Kind, namespace: str, labels: Mapping[str, str | None]) -> list[Json]:
        self._ask()
        return await super().select_live(kind, namespace, labels)

    async def await_watch(self, informer: Informer, version: int) -> None:
        self._ask()
        await super().await_watch(informer, version)

    async def probe(self, call: Call, name: str) -> Any:
        raise Work

    async def superseded(self) -> bool:
        return False

    def _ask(self) -> None:
        self.asked = True
        if not self.may_ask:
            raise Work


async def run_guarded(access: Lookups, ctx: Context[Any, Any], run: StepFunction) -> None:
    binding, slot = access.binding, access.slot
    await access.follow_calls(ctx)
    binding.blockers.require_rested(slot)
    with binding.blockers.watching(slot):
        # An action cannot be rehearsed, and what `TRACK` notes rightly holds the time.
        if binding.restless.suspects(slot) and not (is_action(access.step) or access.step == TRACK):
            writes = [await _first_write(access, ctx, run) for _ in range(2)]
            binding.restless.compare(slot, *writes)
        token = at_work.set(ctx)
        try:
            await slips.checked(ctx, run, ctx)
        except ApiError as error:
            raise slips.misspelt(error, run) from None
        finally:
            at_work.reset(token)


async def _first_write(access: Lookups, ctx: Context[Any, Any], run: StepFunction) -> Write | None:
    trial = _Trial(access.binding, access.key, access.versions)
    trial.mask, trial.unreachable, trial.may_ask = access.mask, access.unreachable, not isinstance(access, Rehearsal)
    trial.begin(access.step, ctx.kind, ctx.raw)
    try:
        await slips.checked(ctx := trial.context(), run, ctx)
    except Work as work:
        if trial.asked and not trial.may_ask:
            raise  # only the step's own activity can tell
        # A status wakes no step that reads from the server, so what that step puts there makes no loop.
        return None if trial.asked and work.write and work.write.subresource else work.write
    except Exception:
        pass  # the run that follows reports it
    return None
