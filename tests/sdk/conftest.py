import pytest

from perdure.testing import Kit

_CONTROLLERS = ",".join(f"tests.sdk.gadgets:{name}" for name in ("gadget", "order", "build", "trip"))


@pytest.fixture(scope="session")
def operator(lab):
    """One start serves every module. It ends with this folder's lab."""
    with Kit(lab) as kit:
        yield kit.run(_CONTROLLERS, f"--outside={lab.dir / 'outside'}", "--cluster-id=lab")
