"""Which CRDs a controller has depends on that controller alone."""

import pytest

from perdure import Controller, Kind, Resource, Watch, Workflow, children, step
from perdure.apis.builtin import CONFIG_MAP
from perdure.runtime.crds import generated


class Shelf(Resource, group="depot.example", plural="shelves"):
    pass


BARE = Kind("depot.example/v1", "Shelf", "shelves")


@step
async def idle(ctx):
    pass


def nothing(obj):
    return []


def watching(kind):
    return Controller("it", CONFIG_MAP, Workflow("It", ensure=[idle]), watches=[Watch(kind)])


def owning(kind):
    return Controller("it", CONFIG_MAP, Workflow("It", ensure=[children(kind)(nothing)]))


def serving(kind):
    return Controller("it", kind, Workflow("It", ensure=[idle]))


@pytest.mark.parametrize("naming", [watching, owning, serving])
def test_only_a_model_that_is_named_gives_a_crd(naming):
    found = [generated([naming(each)]) for each in (BARE, Shelf, Shelf.KIND, BARE)]
    assert found == [{}, {BARE: Shelf.crd()}, {BARE: Shelf.crd()}, {}]
