"""Controllers that report on one kind. Each serves only the namespace that its test gives it."""

import os

from perdure import Controller, Model, Refused, Resource, Waiting, Watch, Workflow, dig, step


class DealSpec(Model):
    waits: tuple[str, ...] = ()
    refuses: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    remark: str = ""


class Deal(Resource, group="partners.example.com"):
    spec: DealSpec


def partner(name, *, live=False, labels=None):
    async def decide(ctx):
        if live:  # so that no rehearsal gets as far as the status
            await ctx.get(Deal.KIND, ctx.key.name, live=True)
        if name in ctx.obj.spec.refuses:
            raise Refused("no", reason="Declined")
        if name in ctx.obj.spec.waits:
            raise Waiting("not yet")

    return Controller(
        name,
        Deal,
        Workflow(name.title(), ensure=[step(name=f"ask-{name}")(decide)], delete=[step(name=f"end-{name}")(decide)]),
        watches=[Watch(Deal, namespace=os.environ.get("DEALS", ""), labels=labels or {})],
        concerns=lambda view, deal: name not in dig(deal, "spec", "absent"),
    )


buyer, seller, broker = partner("buyer", live=True), partner("seller"), partner("broker", labels={"brokered": None})
