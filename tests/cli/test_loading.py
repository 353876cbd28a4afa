"""A controller's module that cannot be imported."""

import sys

import pytest

from tests.support import exit_code

DECLARATION = "from perdure import children\n\n\n@children()\ndef page(site): ...\n"


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        ({"mine": "import json\n\njson.loads('{')\n"}, ["JSONDecodeError: Expecting", "(at mine.py:3)"]),
        ({"mine": "\ndef broken(:\n"}, ["SyntaxError", "(at mine.py:2)"]),
        ({"mine": "import mine_too\n", "mine_too": "\n\n  x = 1\n"}, ["IndentationError", "(at mine_too.py:3)"]),
        ({"mine": "\nimport not_there\n"}, ["No module named 'not_there'", "(at mine.py:2)"]),
        ({"mine": "import os\nos.controller\n"}, ["AttributeError", "(at mine.py:2)"]),
        ({"mine": DECLARATION}, ["loaded: children needs the kinds", "(at mine.py:4)"]),
        ({"mine": "import sys\nsys.exit(0)\n"}, ["SystemExit", "(at mine.py:2)"]),
        ({"mine": "def controller():\n    return {}['key']\n"}, ["KeyError", "(at mine.py:2)"]),
        ({"mine": "from tests.admin.estate import shops\n"}, ["the module mine has no controller, but has shops"]),
        ({}, ["there is no module mine"]),
    ],
)
def test_it_is_one_line_with_the_place(files, parts, tmp_path, monkeypatch, capsys):
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        code = exit_code("rbac", "--controllers", "mine:controller")
    finally:
        sys.modules.pop("mine", None)
    out, err = capsys.readouterr()
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert [err.count(part) for part in parts] == [1] * len(parts), err
