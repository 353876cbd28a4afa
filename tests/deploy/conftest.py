import os

import pytest


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    """Commands run in this process, where the user's own variables would count."""
    for name in [name for name in os.environ if name.startswith(("PERDURE_", "TEMPORAL_"))]:
        if name != "PERDURE_LAB_BIN":
            monkeypatch.delenv(name)
