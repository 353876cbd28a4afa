"""What the docs promise about themselves and the examples."""

import dataclasses
import re

import perdure
import perdure.testing
from tests.support import ROOT


def test_the_reference_has_every_public_name():
    page = "".join(each.read_text() for each in (ROOT / "docs/api").glob("*.md"))
    members = (perdure.Context, perdure.testing.Kit)
    names = [*perdure.__all__, *perdure.testing.__all__, *(name for each in members for name in vars(each))]
    names += [field.name for each in (perdure.Controller, perdure.Watch) for field in dataclasses.fields(each)]
    assert [name for name in names if name[0] != "_" and not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", page)] == []


def test_the_website_example_fits_in_fifty_lines():
    assert len((ROOT / "examples/website/website.py").read_text().splitlines()) <= 50
