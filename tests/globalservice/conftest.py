import pytest

from tests.confined import confined_operator
from tests.globalservice import scenario


@pytest.fixture(scope="module")
def operator(lab):
    with confined_operator(lab, "globalservice", *scenario.prepare(lab)) as process:
        yield process
