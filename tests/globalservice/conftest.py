import pytest

from tests.globalservice import scenario
from tests.support.confined import confined_operator


@pytest.fixture(scope="module")
def operator(lab):
    with confined_operator(lab, "globalservice", *scenario.prepare(lab)) as process:
        yield process
