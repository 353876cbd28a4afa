"""A controller that is not bundled: a model, a child with a model, and a kind of someone else's in another cluster."""

from pathlib import Path

from perdure import Context, Controller, Kind, Model, Resource, Settings, Watch, Workflow, step

SHELF = Kind("furniture.example/v1", "Shelf", "shelves").on("depot")


class BookSpec(Model):
    title: str
    copies: int = 1


class Book(Resource, group="library.example"):
    spec: BookSpec


class Loan(Resource, group="library.example"):
    pass


class LibrarySettings(Settings):
    depot_kubeconfig: Path
    branch: str


@step(remote=True)
async def shelve(ctx: Context[Book, LibrarySettings]):
    shelf = {"metadata": {"name": ctx.key.name, "namespace": "default"}, "spec": {"branch": ctx.settings.branch}}
    await ctx.ensure(SHELF, shelf, ours=lambda _: True)


library = Controller(
    "library",
    Book,
    Workflow("Book", ensure=[shelve]),
    watches=[Watch(Loan.KIND), Watch(SHELF, writes=True)],
    settings=LibrarySettings,
    clusters={"depot": lambda settings: settings.depot_kubeconfig},
)
