import pytest

from tests.confined import confined_operator
from tests.sesame import scenario


@pytest.fixture(scope="module")
def operator(lab):
    with confined_operator(lab, "sesame", *scenario.prepare(lab)) as process:
        yield process
