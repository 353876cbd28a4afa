import pytest

from tests.sesame import scenario
from tests.support.confined import confined_operator


@pytest.fixture(scope="module")
def operator(lab):
    with confined_operator(lab, "sesame", *scenario.prepare(lab)) as process:
        yield process
