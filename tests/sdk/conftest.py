import pytest

from perdure.testing import Kit
from tests.sdk.keeper import Keeper

_CONTROLLERS = ",".join(f"tests.sdk.gadgets:{name}" for name in ("gadget", "order", "build", "trip"))


@pytest.fixture(scope="session")
def operator(lab):
    """One start serves every module. It ends with this folder's lab."""
    with Kit(lab) as kit:
        yield kit.run(_CONTROLLERS, f"--outside={lab.dir / 'outside'}", "--cluster-id=lab")


@pytest.fixture
def keeper(cluster):
    made = []

    def keeper(*kinds, **options):
        made.append(Keeper(cluster, *kinds, **options))
        return made[-1]

    yield keeper
    for each in made:
        each.close()
