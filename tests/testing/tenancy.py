"""A Floor makes the Namespace in which its Rooms lie. Each controller has a required flag."""

from perdure import Context, Controller, Model, Refused, Resource, Settings, Watch, Workflow, children
from perdure.apis.builtin import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT
from perdure.testing.workloads import not_ready


class Floor(Resource, group="tenancy.example.com", namespaced=False):
    pass


class RoomSpec(Model):
    floor: str
    door: str = "shut"


class Room(Resource, group="tenancy.example.com"):
    spec: RoomSpec


class FloorSettings(Settings):
    prefix: str


class RoomSettings(Settings):
    colour: str


@children(NAMESPACE, SERVICE_ACCOUNT)
async def space(ctx: Context):
    name = f"{ctx.settings.prefix}-{ctx.key.name}"
    return [
        {"kind": "Namespace", "metadata": {"name": name}},
        {"kind": "ServiceAccount", "metadata": {"name": "porter", "namespace": name}},
    ]


@children(CONFIG_MAP)
async def sign(ctx: Context):
    if lack := not_ready(await ctx.get(Floor.KIND, ctx.obj.spec.floor, live=True)):
        raise Refused(lack)
    key = await ctx.get(SECRET, "key", live=True)
    return {"data": {"door": ctx.obj.spec.door, "colour": ctx.settings.colour, "key": key["metadata"]["name"]}}


floors = Controller("floors", Floor, Workflow("Floor", ensure=[space]), settings=FloorSettings)
rooms = Controller("rooms", Room, Workflow("Room", ensure=[sign]), settings=RoomSettings, watches=[Watch(Floor)])
