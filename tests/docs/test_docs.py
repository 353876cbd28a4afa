"""What the docs promise about themselves and the examples."""

import dataclasses
import inspect
import re
import runpy

import pytest

import perdure
import perdure.testing
from examples.etcd.procedures import upgrade
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]


def test_the_reference_has_every_public_name():
    page = "".join(each.read_text() for each in (ROOT / "docs/api").glob("*.md"))
    members = (perdure.Context, perdure.testing.Kit)
    names = [*perdure.__all__, *perdure.testing.__all__, *(name for each in members for name in vars(each))]
    names += [field.name for each in (perdure.Controller, perdure.Watch) for field in dataclasses.fields(each)]
    assert [name for name in names if name[0] != "_" and not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", page)] == []


def test_the_website_example_fits_in_fifty_lines():
    assert len((ROOT / "examples/website/website.py").read_text().splitlines()) <= 50


def test_the_readme_shows_the_upgrade_as_the_example_has_it():
    assert f"```python\n{inspect.getsource(upgrade.function)}```" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("page", sorted((ROOT / "docs/api").glob("*.md")), ids=lambda page: page.name)
def test_the_examples_of_a_reference_page_can_be_declared(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "page.py"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", each)).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    def broken(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())]
    assert [(page.name, link) for page, link in links if broken(page, link)] == []


def test_every_file_that_the_docs_name_exists():
    library = "|".join(each.name for each in (ROOT / "perdure").iterdir() if each.is_dir())
    pattern = rf"`((?:perdure|perdure_demo|tests|{library})/[a-z_/]*(?:\.py|/))`"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text())}
    assert "engine/step.py" in named
    assert [path for path in named if not ((ROOT / path).exists() or (ROOT / "perdure" / path).exists())] == []
