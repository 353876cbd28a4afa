"""Controllers that are wrong on purpose. The line that each message must name ends with `# here`."""

import asyncio
import re
import secrets
from pathlib import Path
from typing import Annotated

import pytest
from typing_extensions import TypedDict

from perdure import (
    Context,
    Controller,
    Key,
    Made,
    Model,
    Once,
    Refers,
    Refused,
    Resource,
    Waiting,
    Watch,
    Workflow,
    children,
    effect,
    report_conditions,
    step,
)
from perdure.apis.builtin import CONFIG_MAP, SECRET, SERVICE
from perdure.base.errors import UsageError
from tests.authoring.passes import GROUP, Door, Kiosk, KioskStatus
from tests.support import manifest

SOURCE = Path(__file__).read_text().split("\n")
SLIPS = []


def says(words, declare=step):
    def note(function):
        SLIPS.append(pytest.param(declare(function), words, id=function.__name__))
        return function

    return note


def names_its_line(message):
    line = re.search(r"\(at tests/authoring/test_slips\.py:(\d+)\)", message)
    return line and SOURCE[int(line[1]) - 1].endswith("# here")


pages = children(CONFIG_MAP)
outside = effect(lambda kiosk: "thing", undo=lambda ctx, task: None)


@says("write `raise Waiting(...)`")
async def returned_wait(ctx):
    return Waiting("not yet")  # here


@says("write `raise Refused(...)`")
async def dropped_refusal(ctx):
    if ctx.obj.spec.version:
        Refused("never")  # here


@says("write `raise Waiting(...)`", pages)
def yielded_wait(kiosk):
    yield Waiting("not yet")  # here


@says("write `raise Waiting(...)`", pages)
def wait_that_ends_a_generator(kiosk):
    if kiosk.spec.version:
        return Waiting("not yet")  # here
    yield {}


@says("write `yield` there too", pages)
def manifest_that_ends_a_generator(kiosk):
    yield {"metadata": {"name": "a"}}
    return {"metadata": {"name": "b"}}  # here


@says("write `raise Waiting(...)`", outside)
def returned_by_an_effect(ctx, task):
    return Waiting("not yet")  # here


@says("a dict is returned")
async def returned_status(ctx):
    return {"accountId": "a"}  # here


@says("write `await ctx.set_status(...)`")
async def unawaited_write(ctx):
    ctx.set_status({"accountId": "a"})  # here


@says("write `await ctx.get(...)`")
async def unawaited_read_that_waits(ctx):
    blocker = ctx.get(CONFIG_MAP, "absent")  # here
    if blocker:
        raise Waiting("it is in use")


@says("write `await ctx.get(...)`", pages)
async def unawaited_read_that_fails(ctx):
    source = ctx.get(CONFIG_MAP, "absent")  # here
    return {"data": source["data"]}


@says("in an `async def`", outside)
def unawaited_in_a_thread(ctx, task):
    ctx.event("Made", "it is made")  # here


async def helper(ctx):
    await ctx.set_status({"accountId": "a"})


@says("write `await helper(...)`")
async def unawaited_helper(ctx):
    helper(ctx)  # here


@says("write `await inner(...)`")
async def unawaited_inner_function(ctx):
    async def inner():
        await helper(ctx)

    inner()  # here


@says("write `await asyncio.sleep(...)`")
async def unawaited_function_of_a_module(ctx):
    asyncio.sleep(1)  # here


@says("status.streetName is not a field of KioskStatus")
async def another_model_for_the_status(ctx):
    await ctx.set_status(Door(street_name="High"))  # here


@says("ctx.obj.status.account_id is changed")
async def assigned_status(ctx):
    ctx.obj.status.account_id = "a"  # here


@says("ctx.obj.status.account_id is changed", pages)
def status_assigned_beside_children(kiosk):
    kiosk.status.account_id = "a"  # here
    return {}


@says("ctx.obj.metadata.labels.team is changed")
async def added_label(ctx):
    ctx.obj.metadata.labels["team"] = "a"  # here


@says("ctx.raw.spec.version is changed")
async def changed_data(ctx):
    ctx.raw["spec"]["version"] = 7  # here


@says("ctx.obj cannot be assigned to")
async def replaced_object(ctx):
    ctx.obj = ctx.obj.model_copy()  # here


@says("one object twice")
async def updated_to_itself(ctx):
    stored = await ctx.get(Kiosk.KIND, "it", live=True)
    stored["spec"]["version"] = 7
    await ctx.update(Kiosk, stored, stored)  # here


@says("write ctx.set_status(...)")
async def status_by_an_update(ctx):
    await ctx.update(ctx.kind, ctx.raw, {"status": {"accountId": "a"}})  # here


@says("status.acountId is not a field of KioskStatus. Write accountId")
async def misspelt_status(ctx):
    await ctx.set_status({"acountId": "a"})  # here


@says("status.doors.street is not a field of Door")
async def misspelt_deep_in_the_status(ctx):
    await ctx.set_status({"doors": [{"street": "a"}]})  # here


@says("KioskStatus has no field acount_id. Write account_id")
async def misspelt_in_the_model(ctx):
    await ctx.set_status(KioskStatus(acount_id="a"))  # here


@says("status.acountId is not a field", outside)
def misspelt_by_an_effect(ctx, task):
    return Made(status={"acountId": "a"})  # here


@says("knows no field spec.ports[0].targetport", children(SERVICE))
def misspelt_manifest(kiosk):
    port = {"port": 80, "targetport": 8080}  # here
    return {"spec": {"ports": [port]}}


@says("knows no field dta")
async def misspelt_by_hand(ctx):
    await ctx.create(CONFIG_MAP, {"metadata": {"name": "a", "namespace": ctx.key.namespace}, "dta": {}})  # here


@says("write Once(secrets.token_urlsafe)", children(SECRET))
def once_called(kiosk):
    return {"stringData": {"password": Once(secrets.token_urlsafe())}}  # here


@says("cannot be part of a text", children(SECRET))
def once_in_a_text(kiosk):
    return {"stringData": {"url": f"db://{Once(secrets.token_urlsafe)}"}}  # here


@says('compare it with "True"', lambda ready: children(CONFIG_MAP, name="page", ready=ready)(lambda kiosk: {}))
def text_for_a_verdict(child):  # here
    return "False"


@pytest.mark.parametrize(("slip", "words"), SLIPS)
def test_a_slip_stalls_and_is_named_with_its_line(passes, slip, words):
    it = passes(slip)
    assert it.run()["status"] == "False"
    message = it.condition("Stalled")["message"]
    assert words in message and names_its_line(message), message


def test_a_misspelt_change_of_a_secret_shows_none_of_its_values(passes):
    it = passes(children(SECRET, name="keep")(lambda kiosk: kiosk.spec.manifests))
    it.run(manifests=[{"stringData": {"pin": "4711"}}])
    it.run(manifests=[{"stringData": {"pin": "4711"}, "imutable": True}])
    message = it.condition("Stalled")["message"]
    assert "knows no field imutable" in message and "NDcxMQ" not in message


def test_any_other_exception_is_retried_and_names_its_line(passes):
    @step
    async def divide(ctx):
        return 1 / (ctx.obj.spec.version - 1)  # here

    said = passes(divide).run()
    assert said["reason"] == "Retrying" and names_its_line(said["message"])


@pytest.mark.parametrize("swallow", ["except", "gather"])
def test_a_step_that_swallows_every_exception_is_still_run(passes, swallow):
    @step
    async def careless(ctx):
        if swallow == "gather":
            await asyncio.gather(ctx.set_status({"accountId": "a"}), return_exceptions=True)
            return
        try:  # noqa: SIM105
            await ctx.set_status({"accountId": "a"})
        except BaseException:
            pass

    assert [stage.steps for stage in passes(careless).outlook().stages] == [["careless"]]


def test_what_only_resembles_a_slip_is_none(passes):
    def require(fine, error):
        if not fine:
            raise error

    @step
    async def careful(ctx):
        require(True, Refused("never"))
        Door(street_name="High", colour="as an outside system has it")
        labels = ctx.obj.metadata.labels
        labels["part"] = "extra"
        await ctx.ensure(SECRET, manifest(SECRET, "it", ctx.key.namespace, {"labels": labels}), ours=lambda _: True)
        await asyncio.gather(ctx.get(Kiosk, "it"), ctx.list(Kiosk))
        ctx.obj.status.doors[:] = [Door(street_name="High")]
        await ctx.set_status(ctx.obj.status)
        await ctx.set_status({"account_id": "a", "visits": {"some_day": 1}})

    @children(CONFIG_MAP)
    def labelled(kiosk):
        labels = kiosk.metadata.labels
        labels["part"] = "page"
        return {"metadata": {"labels": labels}}

    it = passes(careful, labelled, watches=[Watch(SECRET)])
    assert it.run()["status"] == "True"
    wanted = {"doors": [{"streetName": "High"}], "accountId": "a", "visits": {"some_day": 1}}
    assert wanted.items() <= it.get()["status"].items()
    assert it.run()["status"] == "True" and it.outlook().work is None


def test_a_status_model_sets_only_the_fields_that_were_chosen(passes):
    @step
    async def both(ctx):
        await ctx.set_status({"accountId": "a"})
        await ctx.set_status(KioskStatus(visits={"monday": 2}))

    it = passes(both)
    it.run()
    assert (it.get()["status"]["accountId"], it.get()["status"]["visits"]) == ("a", {"monday": 2})
    assert it.outlook().work is None


@pytest.mark.parametrize("standard", [True, False])
def test_a_status_function_that_raises_never_shows_ready(passes, cluster, standard):
    async def status(ctx, report):
        if standard:
            await report_conditions(ctx, report)
        await ctx.set_status({"accountId": str(1 / (ctx.obj.spec.version - 1))})  # here

    it, audit = passes(children(CONFIG_MAP, name="page")(lambda _: {}), status=status), cluster.audit()
    it.run()
    it.run()
    message = it.condition("Stalled")["message"]
    assert "ZeroDivisionError" in message and names_its_line(message)
    assert len([each for each in audit.requests() if each.resource == "kiosks/status"]) == 1
    assert it.run(version=2).get("status") == ("True" if standard else None)
    assert not it.condition("Stalled") and it.get()["status"]["accountId"] == "1.0"


def test_a_status_model_that_was_read_earlier_does_not_bring_old_conditions_back(passes):
    @step
    async def first_only(ctx):
        if ctx.obj.spec.version > 1:
            raise Refused("only the first version")

    async def status(ctx, report):
        model = ctx.obj.status.model_copy(update={"account_id": "a"})
        await report_conditions(ctx, report)
        await ctx.set_status(model)

    it = passes(first_only, status=status)
    assert (it.run()["status"], it.run(version=2)["status"]) == ("True", "False")


def test_an_effect_with_a_slip_is_called_again_only_by_a_new_process(passes):
    calls = []

    @outside
    def make(ctx, task):
        calls.append(task.key)
        return {"acountId": "a"}

    it = passes(make)
    assert it.run() == it.run() and len(calls) == 1
    it.restart()
    it.run()
    assert calls == calls[:1] * 2


def test_a_wakes_that_raises_stalls_what_reads_that_object(passes, cluster):
    def wakes(view, config):
        return [Key(config["metadata"]["namespace"], config["data"]["kiosk"])]  # here

    @step
    async def read(ctx):
        await ctx.get(CONFIG_MAP, ctx.obj.spec.gate)

    it = passes(read, watches=[Watch(CONFIG_MAP, wakes=wakes)])
    cluster.create(manifest(CONFIG_MAP, "good", it.namespace, data={"kiosk": "it"}))
    cluster.create(manifest(CONFIG_MAP, "odd", it.namespace))
    assert it.run(gate="good")["status"] == "True"
    it.run(gate="odd")
    assert "KeyError" in (message := it.condition("Stalled")["message"]) and names_its_line(message)


class Other(Resource, group=GROUP, namespaced=False):
    pass


def plain(ctx: Context[Kiosk]):  # here
    return {}


async def given_the_object(kiosk: Kiosk):  # here
    return {}


async def for_another(ctx: "Context[Other]"):  # here
    pass


def children_for_another(other: Other):  # here
    return {}


class Loose(TypedDict):
    name: Annotated[str, Refers(SECRET)]


def controller(*ensure, **options):
    return Controller("kiosk", Kiosk, Workflow("Kiosk", ensure=ensure), **options)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: pages(plain), "write `async def`"),
        (lambda: pages(given_the_object), "write `ctx: Context[Kiosk]`"),
        (lambda: step(given_the_object), "write `ctx: Context[Kiosk]`"),
        (lambda: controller(step(for_another)), "is written for Other, and would be given a Kiosk"),
        (lambda: controller(pages(children_for_another)), "is written for Other"),
        (lambda: children(CONFIG_MAP, ready=given_the_object)(children_for_another), "not `async def`"),
        (lambda: controller(step(helper), concerns=given_the_object), "not `async def`"),
        (lambda: controller(step(helper), status=given_the_object), "the context and a Report"),
    ],
)
def test_a_function_that_cannot_take_what_it_would_be_given_fails_at_declaration(declare, words):
    with pytest.raises(UsageError) as raised:
        declare()
    assert words in str(raised.value) and names_its_line(str(raised.value))


@pytest.mark.parametrize(
    ("hint", "default", "words"),
    [
        (Annotated[int, Refers(SECRET)], 0, "Wrong.spec.field: Refers goes on a name"),
        (Loose, {}, "Refers works only in a Model"),
        (Annotated[str, Refers], "", "Refers needs the kind"),
        (Annotated[str, Refers("Secret")], "", "takes a Kind or a Resource class"),
        (str, Refers(SECRET), "Refers is no default"),
        (Annotated[str, Refers(SECRET)], "", "has no namespace to look for a Secret in"),
    ],
)
def test_a_reference_that_cannot_work_fails_at_declaration(hint, default, words):
    class Spec(Model):
        field: hint = default

    class Wrong(Resource, group=GROUP, namespaced=False):
        spec: Spec

    with pytest.raises(UsageError, match=re.escape(words)):
        Controller("wrong", Wrong, Workflow("Wrong", ensure=[step(helper)]))
