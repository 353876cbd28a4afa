import asyncio

from temporalio.worker import Replayer

from perdure import labels_of
from perdure.durable import sandbox
from perdure.durable.converter import CONVERTER
from perdure.durable.loop import ObjectWorkflow
from perdure.testing import eventually


def test_open_runs_carry_on_when_steps_are_added_removed_and_reordered(rig):
    old = rig.start()
    rig.settle("idle", data={"a": "1"})
    rig.break_outside("retrying")
    rig.apply("retrying", publish="x")
    eventually(lambda: rig.attempt("retrying") >= 2)
    histories = [rig.history(name) for name in ("idle", "retrying")]
    started = {name: rig.run(name).raw_info.first_run_id for name in ("idle", "retrying")}
    old.kill()
    rig.mend_outside("retrying")

    rig.start(release="second")
    eventually(lambda: rig.ready("retrying") and rig.published("retrying") == "x")
    rig.settle("idle", data={"a": "2"})
    assert rig.data("idle") == {"a": "2"}
    assert [labels_of(rig.get(name)) for name in started] == [{"release": "second"}] * 2
    assert {name: rig.run(name).raw_info.first_run_id for name in started} == started

    async def replay():
        replayer = Replayer(workflows=[ObjectWorkflow], data_converter=CONVERTER, workflow_runner=sandbox.runner())
        return [(await replayer.replay_workflow(history)).replay_failure for history in histories]

    assert asyncio.run(replay()) == [None, None]
