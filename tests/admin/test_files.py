import json

import pytest

from perdure.admin import files
from perdure.base.errors import UsageError

A = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"city": "Zürich 🏔"}}
B = {**A, "metadata": {"name": "b"}}
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
BOTH = f"# two\n---\n{HEAD}data:\n  city: Zürich 🏔\n---\n# none\n---\n{json.dumps(B, ensure_ascii=False)}\n...\n"


def parse(data):
    return [each.obj for each in files.parse("f.yaml", data.encode() if isinstance(data, str) else data)]


@pytest.mark.parametrize(
    "data",
    [
        BOTH,
        BOTH.replace("\n", "\r\n").encode("utf-8-sig"),
        BOTH.encode("utf-16"),
        BOTH.replace("---\n{", "---\n\ufeff{"),
        json.dumps(A, indent="\t") + json.dumps(B),
        f"{json.dumps(A)}\n---\n{json.dumps(B)}",
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [A, B]}),
        json.dumps(
            {"apiVersion": "v1", "kind": "ConfigMapList", "items": [A, {k: B[k] for k in ("metadata", "data")}]}
        ),
    ],
    ids=["documents", "crlf-bom", "utf-16", "joined", "json-stream", "json-documents", "list", "typed-list"],
)
def test_it_reads_what_kubectl_reads(data):
    assert parse(data) == [A, B]


def test_folders_inside_are_read_only_when_asked(tmp_path):
    for name, obj in {"one.yaml/deep/a.yaml": A, "two/b.json": B}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(json.dumps(obj))
    with pytest.raises(UsageError, match="-R reads"):
        files.read([str(tmp_path)])
    assert [each.obj for each in files.read([str(tmp_path)], recursive=True)] == [A, B]


def test_plain_scalars_mean_what_they_mean_to_kubectl():
    text = "x: {day: 2024-01-02, time: 12:30, flag: n, mode: 0644, big: 1e3, sign: =, 80: http, v: 1.10, none: ~}"
    [obj] = parse(f"{HEAD}base: &base {{a: 1}}\nmerged: {{<<: *base, b: 2}}\n{text}")
    assert obj["merged"] == {"a": 1, "b": 2}
    assert json.dumps(obj["x"]) == json.dumps(
        {"day": "2024-01-02", "time": "12:30", "flag": False, "mode": 420, "big": 1000, "sign": "=", "80": "http"}
        | {"v": 1.1, "none": None}
    )


def test_tabs_and_no_break_spaces_inside_text_are_kept():
    [obj] = parse(
        f"{HEAD}# a\xa0note\ndata:\n  a: Size:\xa05\xa0kg\n  b:\t'\xa0'\n  c: |\n    all:\n    \tcc\n    \xa0\n"
    )
    assert obj["data"] == {"a": "Size:\xa05\xa0kg", "b": "\xa0", "c": "all:\n\tcc\n\xa0\n"}


def laughs(leaf, levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join([f"{HEAD}a0: &a0 {leaf}", *rows])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(laughs("[x]", 30), "aliases expand", id="many-values"),
        pytest.param(laughs("x" * 100_000, 4), "aliases expand", id="long-values"),
        pytest.param("[" * 100_000, "nest", id="deep-yaml"),
        pytest.param('{"a":' * 100_000, "nested more than", id="deep-json"),
        pytest.param(b"#" * (files.LARGEST + 1), "larger than 8 MiB", id="large"),
        (f"{HEAD}x: &x [*x]", "line 5 has an alias that contains itself"),
        (f"{HEAD}x: *nothing", "line 5 is not valid YAML"),
        (f"{HEAD}stringData: {{password: 'hunter2", "line 5 is not valid YAML"),
        (f"{HEAD}x: !!int hunter2", "does not fit"),
        (f"{HEAD}x: !!python/name:os.getcwd", "line 5 is not valid YAML"),
        (f"{HEAD}x: Zürich".encode("cp1252"), "line 5 is neither UTF-8"),
        (f"{HEAD}x: \0", "not text"),
        (f"{HEAD}---\nkind: Secret", "document 2 has no apiVersion"),
        (HEAD.replace("name: a", "name: 123"), "put it in quotes"),
        (HEAD.replace("name: a", "generateName: a"), "no metadata.name"),
        (HEAD.replace("name: a", "name: .."), "that no object can have"),
        (HEAD.replace("v1", "v1/secrets?x"), "apiVersion"),
        (HEAD.replace("  ", "\t"), "line 4 is indented with a tab"),
        (f"{HEAD}\tnamespace: hunter2", "line 5 is indented with a tab"),
        (f"{HEAD}x: |\n  a\n\tb", "line 7 is indented with a tab"),
        (HEAD.replace("  ", "\xa0\xa0"), "line 4 has a no-break space"),
        (HEAD.replace("kind: ", "kind:\xa0"), "line 2 has a no-break space"),
        (HEAD.replace("name: ", "name:\xa0"), "line 4 has a no-break space"),
        (HEAD.replace("Map", "Map\xa0"), "line 2 has a no-break space"),
        (f"{HEAD}data:\n  a: b\n \xa0c: hunter2", "line 7 has a no-break space"),
        (f"{HEAD}x:\n  -\xa0hunter2", "line 6 has a no-break space"),
        (f"{HEAD}x: 'a'\xa0\ny: b", "line 5 has a no-break space"),
        (f"{HEAD}\u202f\ny: b", "line 5 has a narrow no-break space"),
        (json.dumps(A, indent="\xa0"), "line 2 has a no-break space"),
        ("[1, 2]", "not a Kubernetes object"),
    ],
)
def test_it_refuses_with_the_cause(data, cause):
    with pytest.raises(UsageError, match=f"^f.yaml: .*{cause}") as refused:
        parse(data)
    assert "hunter2" not in str(refused.value)


def test_folders_are_read_and_nothing_at_all_is_an_error(tmp_path):
    (tmp_path / "notes.txt").write_text("not a manifest")
    with pytest.raises(UsageError, match="there is no object in"):
        files.read([str(tmp_path)])
    with pytest.raises(UsageError, match="No such file"):
        files.read([str(tmp_path / "absent")])
    (tmp_path / "b.json").write_text(json.dumps(B))
    (tmp_path / "a.yml").write_text(json.dumps(A))
    assert [each.obj for each in files.read([str(tmp_path)])] == [A, B]
