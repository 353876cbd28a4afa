import subprocess
import sys

import yaml

from perdure.apis.builtin import CRD
from perdure.testing.site import stand_in
from tests.cli.outsider import Book, Loan
from tests.support import ROOT

OUTSIDER = ("--controllers", "tests.cli.outsider:library")


def perdure_crds(*flags, env=None):
    command = [sys.executable, "-m", "perdure", "crds", *flags]
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_it_prints_each_bundled_model_and_no_stand_in():
    printed = perdure_crds().stdout
    kinds = [crd["spec"]["names"]["kind"] for crd in yaml.safe_load_all(printed)]
    assert kinds == ["APIScheme", "RemoteEndpointSlice", "ResourceImport", "ServiceExport", "Sesame"]
    assert printed.count("# For the leader cluster.") == 1


def test_it_prints_an_outsiders_models():
    assert list(yaml.safe_load_all(perdure_crds(*OUTSIDER).stdout)) == [Book.crd(), Loan.crd()]


def test_it_installs_what_is_missing_and_changes_nothing_else(lab, cluster):
    theirs = stand_in(Loan.KIND)
    theirs["spec"]["versions"][0]["name"] = "v2"
    cluster.install([theirs])
    before = cluster.get(theirs)

    done = perdure_crds(*OUTSIDER, "--install", env=lab.env)

    assert done.stdout == "books.library.example created\nloans.library.example exists, and was left as it is\n"
    assert "does not serve v1" in done.stderr
    assert cluster.get(theirs) == before
    assert cluster.list(Book.KIND) == []
    for kind in (Book.KIND, Loan.KIND):
        cluster.delete(CRD, kind.resource)
