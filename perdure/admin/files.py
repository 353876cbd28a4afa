"""Reads manifests as kubectl does, and refuses those that would take long or fill the memory."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from perdure.admin import blanks, kustomize
from perdure.base import yaml_text
from perdure.base.errors import UsageError
from perdure.objects.kind import Json

LARGEST = 8 << 20
_MOST_VALUES = 500_000
_DEEPEST = 100
_SUFFIXES = (".yaml", ".yml", ".json")
_NEXT = re.compile(r"^---(?=\s|\Z)|\S", re.MULTILINE)


class Manifest(NamedTuple):
    source: str
    obj: Json


def read(sources: Sequence[str], *, recursive: bool = False) -> list[Manifest]:
    """Each source is a file, a folder of them, or `-` for standard input."""
    found = [manifest for source in sources for each in _contents(source, recursive) for manifest in parse(*each)]
    if not found:
        where = ", ".join("standard input" if source == "-" else source for source in sources)
        hint = (
            "; -R reads the folders inside a folder too" if not recursive and any(map(os.path.isdir, sources)) else ""
        )
        raise UsageError(f"there is no object in {where}{hint}")
    return found


def read_kustomization(folder: str) -> list[Manifest]:
    if not (found := parse(f"the kustomization {folder}", kustomize.build(folder))):
        raise UsageError(f"there is no object in the kustomization {folder}")
    return found


def parse(source: str, data: bytes) -> list[Manifest]:
    """No error quotes the text, which may hold a Secret."""
    try:
        if len(data) > LARGEST:
            raise ValueError(f"it is larger than {LARGEST >> 20} MiB: split it")
        # Files that were joined with `cat` keep their marks.
        text = re.sub("(?m)^\ufeff", "", data.decode(json.detect_encoding(data)))
        documents = list(enumerate(_documents(text), 1))
        return [
            Manifest(source, obj)
            for number, document in documents
            if document is not None
            for obj in _objects(_as_json(document), f"document {number}" if len(documents) > 1 else "it")
        ]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}: line {line} is neither UTF-8 nor UTF-16 with a byte order mark") from None
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        cause = blanks.cause_of(error, text) or f"{where} is not valid YAML: {error.problem}"
        raise UsageError(f"{source}: {cause}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{source}: it is not text: {getattr(error, 'reason', 'it cannot be read')}") from None
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None


def _contents(source: str, recursive: bool) -> Iterator[tuple[str, bytes]]:
    if source == "-":
        yield "standard input", sys.stdin.buffer.read(LARGEST + 1)
        return
    if re.match("https?://", source):
        raise UsageError("URLs are not fetched: pipe the file into `perdure diff -f -`")
    try:
        for file in sorted(_files_in(source, recursive)) if Path(source).is_dir() else [Path(source)]:
            if file.name in kustomize.FILES:
                raise UsageError(f"{file} is not a manifest: to build it, give -k {file.parent}")
            with file.open("rb") as stream:
                yield str(file), stream.read(LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or source}: {error.strerror}") from None


def _files_in(folder: str, recursive: bool) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        yield from (Path(parent, name) for name in names if name.endswith(_SUFFIXES))
        if not recursive:
            return


def _documents(text: str) -> list[Any]:
    if text.lstrip().startswith("{") and (documents := _json_documents(text)) is not None:
        return documents
    try:
        _weigh(text)
    except yaml.MarkedYAMLError:
        _refuse_odd_blanks(text)  # one of them may be the cause, lines before the error
        raise
    _refuse_odd_blanks(text)
    try:
        return yaml_text.load_all(text)
    except ValueError:
        raise ValueError("a value does not fit its !!tag") from None


def _refuse_odd_blanks(text: str) -> None:
    if cause := blanks.misread(text):
        raise ValueError(cause)


def _json_documents(text: str) -> list[Any] | None:
    """One after another, as `jq` prints them. None if it is not JSON, since it may still be YAML."""
    decoder, documents, at = json.JSONDecoder(), [], 0
    try:
        while found := _NEXT.search(text, at):
            if found[0] == "---":
                at = found.end()
            else:
                document, at = decoder.raw_decode(text, found.start())
                documents.append(document)
    except (ValueError, RecursionError):
        return None
    return documents


def _weigh(text: str) -> None:
    """Works out what aliases would expand to, without expanding them."""
    values = size = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in yaml_text.events(text):
        where = f"line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in opened):
                raise ValueError(f"{where} has an alias that contains itself")
            more = anchors.get(event.anchor, (0, 0))
            values, size = values + more[0], size + more[1]
            if values > _MOST_VALUES or size > LARGEST:
                raise ValueError(
                    f"by {where}, its aliases expand to over {_MOST_VALUES:,} values or {LARGEST >> 20} MiB"
                )
        elif isinstance(event, yaml.ScalarEvent):
            values, size = values + 1, size + len(event.value)
            anchors[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, size))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before = opened.pop()
            anchors[anchor] = values - values_before, size - size_before
        if len(opened) > _DEEPEST:
            raise ValueError(f"{where} is nested more than {_DEEPEST} deep")
        if values > _MOST_VALUES:
            raise ValueError(f"it has over {_MOST_VALUES:,} values: split it")


def _as_json(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep")
    if isinstance(value, dict):
        return {_key(key): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, bytes | str):
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
    if isinstance(value, bool) or value is None:
        return value
    if isinstance(value, int | float) and abs(value) < 1e308:
        return int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    raise ValueError("it has a value that JSON cannot express")


def _key(key: Any) -> str:
    plain = _as_json(key)
    return plain if isinstance(plain, str) else json.dumps(plain)


def _objects(document: Any, where: str) -> Iterator[Json]:
    if not isinstance(document, dict):
        raise ValueError(f"{where} is not a Kubernetes object, with apiVersion and kind")
    for field in ("apiVersion", "kind"):
        if not (isinstance(document.get(field), str) and document[field]):
            raise ValueError(f"{where} has no {field}")
    kind, meta = document["kind"], document.get("metadata")
    if kind.endswith("List") and "items" in document:
        # The items of a typed list, as the API serves it, leave out what they are.
        header = {"apiVersion": document["apiVersion"], "kind": kind.removesuffix("List")}
        items = document["items"] or []
        for number, item in enumerate(items if isinstance(items, list) else [None], 1):
            yield from _objects(header | item if isinstance(item, dict) else item, f"item {number} of the {kind}")
        return
    if not re.fullmatch(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z0-9]+", document["apiVersion"]):
        raise ValueError(f"{where} has an apiVersion that is neither GROUP/VERSION nor VERSION")
    if not (isinstance(meta, dict) and meta.get("name") not in (None, "")):
        raise ValueError(f"{where} has no metadata.name")
    for field in ("name", "namespace"):
        if not isinstance(value := "" if meta.get(field) is None else meta[field], str):
            raise ValueError(f"{where} has a metadata.{field} that is not a string: put it in quotes")
        if value in (".", "..") or "/" in value or "%" in value:
            raise ValueError(f"{where} has a metadata.{field} that no object can have")
    yield document
