"""What whoever is on call sees: Events, a suspension, and the fields of a status function."""

from perdure import children, report_conditions, step
from perdure.apis.builtin import CONFIG_MAP
from tests.authoring.test_children import gate, pages


def test_each_change_of_state_is_one_event(passes):
    it = passes(gate, pages)
    it.run()
    assert it.events() == []
    for shut in ("refuse", "fail", "wait", "open"):
        it.run(gate=shut)
        it.run()
    it.drop(CONFIG_MAP, "steady")
    it.run()
    it.run(version=2)
    warnings = [("Warning", "Refused", 1), ("Warning", "Retrying", 1)]
    assert it.events() == [*warnings, ("Normal", "Ready", 1), ("Normal", "ChildRecreated", 1)]


def test_a_retry_whose_message_changes_has_begun_only_once(passes):
    @step
    async def flaky(ctx):
        raise OSError(f"attempt {ctx.obj.spec.version}")

    it = passes(flaky)
    it.run()
    assert "attempt 2" in it.run(version=2)["message"] and len(it.events()) == 1


def test_a_suspended_object_says_so_and_is_not_ready_for_a_new_spec(passes):
    async def status(ctx, report):
        await report_conditions(ctx, report)
        await ctx.set_status({"accountId": str(ctx.obj.spec.version)})

    it = passes(
        children(CONFIG_MAP, name="page")(lambda kiosk: {"data": {"v": str(kiosk.spec.version)}}), status=status
    )
    it.run()
    it.annotate({"perdure.io/suspend": "true"})
    assert it.outlook().work
    assert (it.run()["status"], it.condition("Suspended")["status"]) == ("True", "True")
    ready = it.run(version=2)
    assert (ready["status"], ready["reason"], it.data(CONFIG_MAP)) == ("False", "Suspended", {"v": "1"})
    assert it.get()["status"]["accountId"] == "2" and it.outlook().work is None
    it.annotate({"perdure.io/suspend": None})
    assert (it.run()["status"], it.condition("Suspended"), it.data(CONFIG_MAP)) == ("True", {}, {"v": "2"})
