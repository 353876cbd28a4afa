"""Two kinds. A Team has a Namespace and a Job. A Shop in that Namespace needs its Team Ready."""

from perdure import Context, Controller, Key, Model, Resource, Waiting, Watch, Workflow, children, step
from perdure.apis.builtin import CONFIG_MAP, JOB, NAMESPACE, SERVICE_ACCOUNT
from perdure.testing.workloads import not_ready

NAMES = "tests.admin.estate:teams,tests.admin.estate:shops"
_POD = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.invalid/job"}]}}


class Team(Resource, group="estate.example.com", namespaced=False):
    pass


class ShopSpec(Model):
    sign: str = "open"


class Shop(Resource, group="estate.example.com", short_names=["sh"]):
    spec: ShopSpec


@children(NAMESPACE)
def space(team: Team):
    return {}


@children(JOB, ready=True)
def welcome(team: Team):
    return {"metadata": {"name": "welcome", "namespace": team.metadata.name}, "spec": {"template": _POD}}


@step
async def team(ctx: Context):
    found = await ctx.get(Team.KIND, ctx.key.namespace)
    if found and (lack := not_ready(found)):
        raise Waiting(lack)


@children(SERVICE_ACCOUNT)
def account(shop: Shop):
    return {}


@children(JOB, ready=True)
def migrate(shop: Shop):
    return {"spec": {"template": _POD}}


@children(CONFIG_MAP)
def sign(shop: Shop):
    return {"data": {"sign": {"open": "Open", "shut": "Shut"}[shop.spec.sign]}}


def _its_shops(view, obj):
    return [key for key in map(Key.of, view.all(Shop.KIND)) if key.namespace == Key.of(obj).name]


teams = Controller("teams", Team, Workflow("Team", ensure=[space, welcome]))
shops = Controller(
    "shops", Shop, Workflow("Shop", ensure=[team, account, migrate, sign]), watches=[Watch(Team, wakes=_its_shops)]
)
