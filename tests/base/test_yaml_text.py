"""Perdure and the real kubectl agree on what a YAML text means."""

import itertools
import json
import os
import subprocess

import pytest
import yaml

from perdure.base import yaml_text
from perdure.lab import binaries

HEAD = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "it"}}
WORDS = ["y", "N", "on", "Off", "yEs", "null", "~", "2024-01-02", "12:30", "=", "1.10", "0644", "0o17", "0B1", "1E+3"]
NUMERALS = ["".join(each) for size in range(1, 5) for each in itertools.product("018e_.-x", repeat=size)]


@pytest.fixture
def kubectl(closed_address):
    def read(text):
        command = [binaries.folder() / "kubectl", "patch", "--local", "-f-", "--type=merge", "-p{}", "-ojson"]
        env = {"KUBECONFIG": os.devnull}
        done = subprocess.run(
            [*command, f"--server={closed_address}"], input=text.encode(), capture_output=True, env=env
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return read


@pytest.mark.parametrize("write", [yaml_text.for_programs, yaml_text.for_people])
def test_every_text_comes_back_as_that_text(kubectl, write):
    texts = [*WORDS, *NUMERALS, "", "<<", ".inf", ".NaN", "Zürich 🏔", "two\n---\nlines\n", " edges ", "\x1b[0m"]
    obj = {**HEAD, "values": texts, "keys": dict.fromkeys(set(texts) - {"<<"}, 1)}
    written = write(obj)
    assert kubectl(written) == obj
    assert yaml_text.load_all(written) == [obj]
    assert yaml.safe_load(written) == obj


def test_a_value_without_quotes_is_read_as_kubectl_reads_it(kubectl):
    plain = [each for each in (*WORDS, *NUMERALS) if each != "-"]
    text = yaml_text.for_programs(HEAD) + "values:\n" + "".join(f"- {each}\n" for each in plain)
    [ours] = yaml_text.load_all(text)
    assert dict(zip(plain, ours["values"], strict=True)) == dict(zip(plain, kubectl(text)["values"], strict=True))


def test_only_what_people_read_keeps_its_letters():
    assert yaml_text.for_people({"city": "Zürich 🏔"}) == "city: Zürich 🏔\n"
    assert yaml_text.for_programs({"city": "Zürich 🏔"}).isascii()
