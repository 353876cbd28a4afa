"""`make trial`, which takes minutes: a newcomer follows the tutorial with only the wheel; the examples meet faults."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.library import postgres, tutorial
from tests.library.test_examples import DATABASE, WEBSITE, example, held

pytestmark = pytest.mark.timeout(1800)


def test_a_newcomer_follows_the_tutorial(tmp_path):
    ours = str(tutorial.ROOT / ".venv/bin")
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env["PATH"] = os.pathsep.join([str(tmp_path / "venv/bin"), *(each for each in os.get_exec_path() if each != ours)])

    def run(folder, script):
        """Returns the folder in which the commands ended."""
        subprocess.run(["sh", "-exc", f'{script}\npwd > "$0"', tmp_path / "cwd"], cwd=folder, env=env, check=True)
        return Path((tmp_path / "cwd").read_text().strip())

    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tutorial.ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    (folder := tmp_path / "empty").mkdir()
    run(folder, f"pip install --quiet {shlex.quote(f'{wheel}[lab]')}")
    for path, text in tutorial.blocks():
        if path:
            (folder / path).write_text(text)
        else:
            folder = run(folder, text)
        if (folder / "pyproject.toml").exists():
            tutorial.add_namesakes(folder)
    assert folder.name == "site"


def test_the_website_survives_every_fault(kit):
    change = {"spec": {"html": "<h1>Bye</h1>", "replicas": 2, "public": False}}
    print(kit.check_faults(WEBSITE, example("website/hello.yaml"), change=change))


def test_the_database_survives_every_fault(kit):
    with postgres.running(kit.lab) as server:
        report = kit.check_faults(
            DATABASE,
            example("database/orders.yaml"),
            change={"spec": {"connectionLimit": 3}},
            outside=lambda namespace: held(server, namespace),
            flags=server.flags,
            env=server.env,
        )
        print(report)
        assert server.query("SELECT rolname FROM pg_roles WHERE rolname LIKE '%.orders'") == []
