import pytest

from tests.engine.rig import Rig


@pytest.fixture
def rig(lab):
    """With no operator yet."""
    with Rig(lab) as rig:
        yield rig


@pytest.fixture(scope="module")
def running(lab):
    """With one operator, for a module's tests to share."""
    with Rig(lab) as rig:
        rig.start("--audit-interval", "1s")
        yield rig
