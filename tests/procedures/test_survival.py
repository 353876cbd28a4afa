"""Runs that outlive their operator, its release, and Temporal's database."""

import asyncio
import contextlib

import pytest

from perdure.engine.procedures.trace import Trace
from perdure.objects.runs import OpenRun
from perdure.testing import consistently, eventually
from tests.procedures import fleets
from tests.procedures.subjects import A_MOMENT, Subject
from tests.support import drop_finalizers


@pytest.fixture
def it(kit):
    """Its namespace is emptied afterwards, or a run might keep its place under a limit."""
    yield (it := Subject(kit))
    for each in kit.cluster.list(it.kind, it.namespace):
        kit.cluster.delete(each)
        drop_finalizers(kit.cluster, it.kind, each["metadata"]["name"], it.namespace)


def start(it, **env):
    return fleets.start(it.kit, NAMESPACE=it.namespace, **env)


def test_only_the_running_action_is_repeated_and_deadlines_are_kept(it):
    operator, sleeper = start(it), Subject(it.kit, "sleeper", it.namespace)
    due = sleeper.upgrade("nap").at("nap").entries["nap"].due
    it.upgrade("roll", "hold-drain")
    eventually(lambda: it.began("drain"))
    operator.kill()
    it.kit.lab.wipe_temporal()
    it.outside.take("hold-drain")
    start(it)
    it.kit.ready(it.manifest, 60)
    assert it.did() == ["backup", "drain", "switch-2"]
    assert (len(it.began("drain")), len(set(it.began("drain")))) == (2, 1)
    assert sleeper.at("nap").entries["nap"].due == due
    sleeper.skip(3600)
    sleeper.ready()


def test_a_running_operator_carries_on_when_temporal_loses_its_database(it):
    start(it), start(it)
    it.upgrade("threaded", "hold-copy")
    eventually(lambda: any(".running." in key for key in it.get()["metadata"]["annotations"]))
    it.kit.lab.wipe_temporal()
    run = it.record().run
    eventually(lambda: it.run_workflow(run, lambda handle: handle.describe()).raw_description.pending_activities, 60)
    consistently(lambda: len(it.began("copy")) == 1, 2)
    it.outside.take("hold-copy")
    it.kit.ready(it.manifest, 60)
    assert not it.outside.journal("overlap")


def test_what_was_done_to_an_object_while_no_operator_ran(it):
    operator = start(it)
    deleted, rewound = (Subject(it.kit, name, it.namespace) for name in ("deleted", "rewound"))
    rewound.upgrade("ask", "hold-backup").at("backup")
    saved = rewound.saved()["metadata"]["annotations"]
    rewound.outside.take("hold-backup")
    rewound.shows("Reconciling", "AwaitingApproval")
    run = it.upgrade("ask").at("go")
    deleted.upgrade("guarded").at("go")
    operator.stop()
    it.replace(version="2", script="ask")
    rewound.annotate({key: text for key, text in saved.items() if ".running." not in key})
    deleted.cluster.delete(deleted.manifest)
    start(it)
    assert it.at("go").id == run.id
    consistently(lambda: it.versions() == "21", A_MOMENT)
    eventually(lambda: deleted.get() is None)
    assert deleted.did() == ["mute", "unmute", "undo-mute", "clean-up"]
    rewound.approve().ready()
    assert rewound.did() == ["backup", "switch"]


def test_a_release_may_change_actions_but_no_undo_or_procedure_is_dropped_in_silence(it):
    operator = start(it)
    names = "aborted", "stray", "refused", "looping"
    aborted, stray, refused, looping = (Subject(it.kit, name, it.namespace) for name in names)
    for each in (it, aborted, refused):
        each.upgrade("changing").at("go")
    refused.outside.put("refuse-check")
    looping.upgrade("endless").at("go-0")
    stray.settled().edit(layout="2").at("done", "migrate")
    operator.stop()
    start(it, NEXT_RELEASE="1")
    for each in (it, aborted):
        eventually(lambda: "check" in each.did())  # noqa: B023
    it.approve().ready()
    assert it.did() == ["fence", "backup", "check", "announce"]

    aborted.abort()
    assert "no undo for the action fence" in aborted.shows("Stalled", "MissingUndo")
    aborted.approve("skip/fence").shows("Stalled", "RolledBack")
    assert aborted.did() == ["fence", "backup", "check", "undo-backup"]

    assert "no undo for the action fence" in refused.shows("Stalled", "MissingUndo")
    assert refused.did() == ["fence", "backup", "undo-backup"]

    looping.abort()
    looping.shows("Stalled", "MissingUndo")

    assert "does not have its procedure" in stray.shows("Stalled", "UnknownRecord")


def test_an_endless_function_can_be_collected_in_a_thread_that_has_no_loop():
    async def abandoned():
        trace = Trace(OpenRun(id="one", began=0), deleting=False)
        trace._count = float("inf")

        async def endless():
            for _ in range(2):
                with contextlib.suppress(BaseException):
                    tries.append(await trace._going_branch())
                tries.append("caught")

        (function := endless()).send(None)
        return function

    tries = []
    function = asyncio.run(abandoned())
    with pytest.raises(RuntimeError, match="ignored GeneratorExit"):
        function.close()
    assert tries == ["caught"]
    function.close()
