import pytest

from tests.authoring.passes import Kiosk, Passes


@pytest.fixture(scope="session")
def kiosks(lab):
    lab.cluster.install([Kiosk.crd()])


@pytest.fixture
def passes(cluster, kiosks):
    made = []

    def passes(*ensure, **options):
        made.append(Passes(cluster, *ensure, **options))
        return made[-1]

    yield passes
    for each in made:
        each.close()
