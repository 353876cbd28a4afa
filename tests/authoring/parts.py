"""A kind whose objects refer to each other, to Secrets and to ConfigMaps."""

from typing import Annotated, Literal

from pydantic import Field

from perdure import Controller, Model, Refers, Resource, Workflow, children
from perdure.apis.builtin import CONFIG_MAP, SECRET
from tests.authoring.passes import GROUP


class FromSecret(Model):
    sort: Literal["secret"]
    name: Annotated[str, Refers(SECRET)]


class FromConfig(Model):
    sort: Literal["config"]
    name: Annotated[str, Refers(CONFIG_MAP, protect=True)]


class Mount(Model):
    source: FromSecret | FromConfig | None = None


class PartSpec(Model):
    needs: Annotated[list[str], Refers(lambda: Part, ready=True, protect=True)] = Field(default_factory=list)
    likes: list[Annotated[str, Refers(lambda: Part, protect=True)]] = Field(default_factory=list)
    secret_names: dict[str, Annotated[str | None, Refers(SECRET)]] = Field(default_factory=dict)
    pupil: str = ""
    """A child that protects this Part, and after each comma a child of that one which does too."""
    teacher: str = ""
    pair: bool = False


class Part(Resource, group=GROUP):
    spec: PartSpec


@children(CONFIG_MAP)
async def page(ctx):
    return {"data": {key: await ctx.fingerprint(SECRET, name) for key, name in ctx.obj.spec.secret_names.items()}}


@children(Part)
def pupil(part):
    name, _, rest = part.spec.pupil.partition(",")
    teacher = part.spec.teacher or part.metadata.name
    if name:
        yield {"metadata": {"name": name}, "spec": {"likes": [teacher], "pupil": rest, "teacher": teacher}}
    if part.spec.pair:
        yield {"metadata": {"name": "user"}, "spec": {"likes": ["used"]}}


@children(Part, finalize=True)
def used(part):
    return [{"metadata": {"name": "used"}, "spec": {}}] if part.spec.pair else []


controller = Controller("parts", Part, Workflow("Part", ensure=[page, pupil, used]))
