import pytest

from tests.globalservice import scenario


@pytest.fixture(scope="module")
def operator(lab):
    with lab.operator("globalservice", *scenario.prepare(lab)) as process:
        yield process
