"""Procedures on Kubernetes' own kinds, as plain data."""

import pytest

from perdure import Controller, Key, Watch, Workflow, children, dig, procedure
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SERVICE_ACCOUNT
from perdure.objects.runs import records_of
from perdure.testing import Kit, consistently, eventually
from tests.procedures.fleets import act
from tests.procedures.subjects import A_MOMENT
from tests.sdk.gadgets import Folder, Outside
from tests.support import manifest

LABELS = {"app": "x"}
POD = {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
CONTENT = {CONFIG_MAP: {}, NAMESPACE: {}, DEPLOYMENT: {"spec": {"selector": {"matchLabels": LABELS}, "template": POD}}}


async def undo(ctx, what):
    await act(ctx, f"undo-{what}")


def controller(kind):
    @procedure(inputs=lambda obj: obj["metadata"]["labels"]["rolled"])
    async def upgrade(run):
        await run.do("fence", act, f"fence-{run.obj['metadata']['labels']['rolled']}", undo=undo)
        await run.advance("account")
        await run.approval("go", "Go on?")

    @children(SERVICE_ACCOUNT)
    def account(obj):
        namespace = obj["metadata"].get("namespace") or obj["metadata"]["name"]
        return {
            "metadata": {
                "name": kind.plural,
                "namespace": namespace,
                "labels": {"at": upgrade.inputs_for(obj, "account")},
            }
        }

    workflow = Workflow(kind.name, ensure=[account], procedures=[upgrade])
    return Controller(kind.plural, kind, workflow, settings=Outside, watches=[Watch(kind, labels={"rolled": None})])


configmaps, namespaces, deployments = map(controller, CONTENT)


@pytest.fixture(scope="module")
def operator(lab):
    with Kit(lab) as kit:
        yield kit.run(",".join(f"{__name__}:{kind.plural}" for kind in CONTENT), f"--outside={lab.dir / 'outside'}")


@pytest.mark.parametrize("kind", CONTENT, ids=lambda kind: kind.name)
def test_a_run_waits_quietly_and_is_undone_with_the_arguments_that_it_had(kit, operator, kind):
    cluster, home = kit.cluster, kit.cluster.namespace()
    key = Key(home, "it") if kind.namespaced else Key("", home)
    outside = Folder(kit.lab.dir / "outside", key)

    def label(value):
        cluster.apply(manifest(kind, key.name, key.namespace, {"labels": {"rolled": value}}, **CONTENT[kind]))

    def at():
        return dig(cluster.get(SERVICE_ACCOUNT, kind.plural, home), "metadata", "labels", "at")

    def get():
        return cluster.get(kind, key.name, key.namespace)

    def is_quiet():
        before = get()
        return consistently(lambda: get() == before, A_MOMENT) or True

    label("1")
    eventually(lambda: at() == "1")
    label("2")
    run = eventually(lambda: (run := next(records_of(kind.plural, get())).run) and run.questions() and run)
    eventually(is_quiet)
    assert at() == "2"
    label("1")
    cluster.patch(kind, key.name, key.namespace, {"metadata": {"annotations": {"perdure.io/abort": run.id}}})
    eventually(lambda: len(outside.journal("did")) == 2)
    assert (at(), outside.journal("did")) == ("1", [("did", "fence-2"), ("did", "undo-fence-2")])
