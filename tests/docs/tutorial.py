"""Reads the tutorial as its reader does: files to write, and commands to run."""

import re

from tests.support import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# A project may well have these, and Perdure's wheel has packages of the same names.
NAMESAKES = ("workflows.py", "activities.py")


def blocks():
    """In order: the path and text of each file, whose first line names it, or None and the commands of a `sh` block."""
    for language, text in _BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if language == "sh":
            yield None, text
        elif language == "python":
            yield re.match(r"# (\S+\.py)\n", text)[1], text


def add_namesakes(project):
    for name in NAMESAKES:
        (project / name).write_text(f'raise ImportError("Perdure has imported the project\'s own {name}")\n')
