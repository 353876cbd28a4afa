import pytest

from perdure.testing import Kit
from tests.procedures import fleets
from tests.procedures.subjects import Subject


@pytest.fixture(scope="module")
def operator(lab):
    with Kit(lab) as kit:
        yield fleets.start(kit)


@pytest.fixture
def it(kit, operator):
    """A Fleet, not yet created. It is deleted afterwards, so that it keeps no place under a limit."""
    yield (it := Subject(kit))
    kit.cluster.delete(it.manifest)
