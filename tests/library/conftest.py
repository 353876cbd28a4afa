import pytest

from perdure.testing import Kit

_CONTROLLERS = ",".join(f"tests.library.gadgets:{name}" for name in ("gadget", "order", "build", "trip"))


@pytest.fixture(scope="module")
def operator(lab):
    with Kit(lab) as kit:
        yield kit.run(_CONTROLLERS, f"--outside={lab.dir / 'outside'}", "--cluster-id=lab")
