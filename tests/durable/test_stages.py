import pytest

from perdure.base.report import Problem
from perdure.durable import names
from perdure.durable.messages import PlannedStage
from perdure.durable.stages import in_turn
from perdure.sdk.steps import RESERVED

STAGES = [
    PlannedStage(steps=["lenient"], go_on=True),
    PlannedStage(steps=["strict"]),
    PlannedStage(steps=["later"], go_on=True),
    PlannedStage(steps=["release"], needs_all=True),
]


@pytest.mark.parametrize(
    ("troubled", "ran"),
    [
        ("", ["lenient", "strict", "later", "release"]),
        ("lenient", ["lenient", "strict", "later"]),
        ("strict", ["lenient", "strict"]),
        ("later", ["lenient", "strict", "later"]),
    ],
)
def test_a_problem_ends_the_pass_unless_its_stage_goes_on_and_always_keeps_the_finalizer(troubled, ran):
    problems, seen = [], []
    for stage in in_turn(STAGES, problems):
        seen += stage.steps
        problems += [Problem(step, "waiting", "", "") for step in stage.steps if step == troubled]
    assert seen == ran


def test_no_step_can_take_the_name_of_one_of_the_workflows_own_activities():
    assert set(RESERVED) == {names.PLAN, names.CHECK, names.REPORT}
