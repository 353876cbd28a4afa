"""Finalizers, namesakes and objects at the limits."""

from concurrent.futures import ThreadPoolExecutor

from perdure import finalizers_of
from perdure.apis.builtin import NAMESPACE
from perdure.lab import ApiError
from perdure.testing import eventually
from tests.support.widgets import FINALIZER, Widget

THEIRS = "example.com/theirs"


def test_another_controllers_finalizer_is_neither_lost_nor_brought_back(running):
    def race(name):
        running.apply(name)
        eventually(lambda: edit(name, lambda finalizers: [*finalizers, THEIRS, f"{THEIRS}-last"]))
        eventually(lambda: running.ready(name))
        assert set(finalizers_of(running.get(name))) == {FINALIZER, THEIRS, f"{THEIRS}-last"}
        running.delete(name)
        eventually(lambda: edit(name, lambda finalizers: [each for each in finalizers if each != THEIRS]))
        eventually(lambda: finalizers_of(running.get(name)) == [f"{THEIRS}-last"] and not running.child(name))

    def edit(name, change):
        widget = running.get(name)
        try:
            version = widget["metadata"]["resourceVersion"]
            return running.patch(name, finalizers=change(finalizers_of(widget)), resourceVersion=version)
        except ApiError as error:
            if error.status == 409:  # the operator wrote first, so try again
                return None
            raise

    names = [f"shared-{number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, names))
    eventually(lambda: not any(map(running.run, names)))


def test_our_finalizer_removed_by_hand_comes_back_or_ends_the_workflow(running):
    running.settle("freed", publish="x")
    running.patch("freed", finalizers=[])
    eventually(lambda: finalizers_of(running.get("freed")) == [FINALIZER])
    running.break_outside("freed")
    running.delete("freed")
    eventually(lambda: running.phase("freed") == "Retrying")
    running.patch("freed", finalizers=[])
    eventually(lambda: not running.run("freed"))


def test_a_namesake_starts_afresh(running):
    running.settle("twin", data={"a": "old"})
    old = running.child("twin")["metadata"]["uid"]
    running.delete("twin")
    eventually(lambda: not running.get("twin"))
    running.settle("twin", data={"b": "new"})
    assert running.data("twin") == {"b": "new"}
    assert running.child("twin")["metadata"]["uid"] != old


def test_a_namesake_made_while_the_operator_is_down_and_a_restart_that_costs_nothing_else(rig):
    operator = rig.start()
    for name in ("calm", "gone", "twin"):
        rig.settle(name, data={"a": "old"})
    idle = eventually(lambda: rig.phase("calm") == "Ready" and rig.idle("calm"))
    assert operator.stop() == 0
    for name in ("twin", "gone"):
        rig.patch(name, finalizers=[])
        rig.delete(name)
    rig.apply("twin", data={"b": "new"})
    audit = rig.cluster.audit()
    rig.start()
    eventually(lambda: rig.ready("twin") and not rig.run("gone"))
    assert rig.data("twin") == {"b": "new"}
    assert rig.idle("calm") == idle
    assert {each.name for each in audit.writes(rig.namespace)} == {"twin"}

    rig.cluster.delete(NAMESPACE, rig.namespace)
    eventually(lambda: not rig.cluster.get(NAMESPACE, rig.namespace), 60)
    eventually(lambda: not rig.run("twin") and not rig.run("calm"))


def test_a_megabyte_whose_watch_line_is_six(running):
    running.settle("huge")
    running.cluster.patch(Widget.KIND, "huge", running.namespace, {"spec": {"data": {"a": "small"}}})
    meta = {"name": "huge", "namespace": running.namespace}
    running.cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"b": "<" * 1_000_000}})
    eventually(lambda: running.data("huge") == {"a": "small"})
    assert "trying again" not in running.operators[0].log()


def test_names_at_the_limit_get_workflows_of_their_own(running):
    names = ["n" * 252 + last for last in "ab"]
    for name in names:
        running.settle(name, data={"last": name[-1]})
    assert [running.data(name) for name in names] == [{"last": "a"}, {"last": "b"}]
    assert len({running.run(name).run_id for name in names}) == 2
    assert len(running.workflow_id(names[0])) == 255


def test_emoji_and_control_characters_stay_as_they_are(running):
    text = "🚀 \x00\x1b[31m\x7f\x85\u2028 'quoted' \\n"
    running.break_outside("odd", f"bad {text}\n12:00:00.000 INFO forged")
    running.apply("odd", data={"a": text}, publish="x")
    assert text in eventually(lambda: running.condition("odd", "Reconciling"))["message"]
    assert running.data("odd") == {"a": text}
    log = running.operators[0].log()
    assert "bad 🚀 \\x00\\x1b[31m" in log
    assert "\n12:00:00.000" not in log
    running.mend_outside("odd")
