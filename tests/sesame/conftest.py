import pytest

from tests.sesame import scenario


@pytest.fixture(scope="module")
def operator(lab):
    with lab.operator("sesame", *scenario.prepare(lab)) as process:
        yield process
