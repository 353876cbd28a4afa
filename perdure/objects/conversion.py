"""Converts an object from one version of its resource to another, and loses nothing on the way.

What the new form cannot express goes into an annotation. On the way back it is put in again, except where the object
has been edited meanwhile.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from perdure.base.errors import InvalidObject, Refused
from perdure.base.origin import at, where, within
from perdure.base.packed import packed, unpacked
from perdure.base.text import clip
from perdure.objects.crd import HEADER
from perdure.objects.dumps import dumped
from perdure.objects.fields import annotations_of
from perdure.objects.hints import alternatives, fields_of, is_model
from perdure.objects.kind import Json
from perdure.objects.meta import Status
from perdure.objects.names import ANNOTATIONS_BYTES, KEPT, UNCONVERTED
from perdure.objects.parsing import parse
from perdure.objects.rebase import differing, rebased
from perdure.objects.resource import Resource, content_of, schema_of
from perdure.objects.salvage import salvage
from perdure.objects.schema import values
from perdure.objects.versions import Version

_LARGEST_PLAIN = 4096
_STANDARD = [alias for alias, _, _ in fields_of(Status).values()]


class Inconvertible(Exception):
    """An author's function has failed, or there is none."""


@dataclass(frozen=True)
class Way:
    """From one version to the next. It takes and gives a body: an object without its type and metadata."""

    source: type[Resource]
    target: type[Resource]
    spec: Callable[[Any], Any]
    status: Callable[[Any], Any] | None
    metadata: Json

    def __call__(self, body: Json) -> Json:
        """It raises `InvalidObject` if the body does not fit the source, and `Inconvertible` if a function fails."""
        obj = self._read({**body, "metadata": self.metadata})
        result = {**body, "spec": self._called(self.spec, obj, "spec")}
        if self.status and body.get("status"):
            result["status"] = {**(self._called(self.status, obj, "status") or {}), **_standard(body)}
        kept: Json = values.kept(result, schema_of(self.target))
        return kept

    def _read(self, obj: Json) -> Resource:
        try:
            return parse(self.source, obj)
        except InvalidObject as error:
            return salvage(self.source, obj, error)
        except Exception as error:  # of a validator
            said = f"not a valid {self.source.__name__}: {type(error).__name__}: {error}{at(where(error))}"
            return salvage(self.source, obj, InvalidObject(said, obj))

    def _called(self, function: Callable[[Any], Any], obj: Resource, part: str) -> Any:
        sorts = [each for each, _ in alternatives(fields_of(self.target)[part][2])]
        said = f"its {part} cannot be converted to {self.target.KIND.version}"
        try:
            result = None if (given := getattr(obj, part)) is None else function(given)
            if isinstance(result, dict) and is_model(sorts[0]):
                result = sorts[0].model_validate(result)
            plain = dumped(result)
        except InvalidObject:
            raise
        except Exception as error:
            cause = "; ".join(each["msg"] for each in error.errors()) if isinstance(error, ValidationError) else error
            raise Inconvertible(f"{said}: {type(error).__name__}: {cause}{at(where(error))}") from error
        models = tuple(filter(is_model, sorts))
        if models and not isinstance(result, models) and (given is not None or isinstance(result, BaseModel)):
            returned = f"{type(result).__name__} is returned in place of {models[0].__name__}"
            raise Inconvertible(f"{said}: {returned}{at(within(function))}")
        return plain


def ways(model: type[Resource], older: Version, metadata: Json) -> tuple[Way, Way]:
    """Up, and down."""
    up = Way(older.model, model, older.up, older.status_up, metadata)
    return up, Way(model, older.model, older.down, older.status_down, metadata)


def convert(model: type[Resource], obj: Json, api_version: str) -> Json:
    """`model` is the newest version. It raises `Inconvertible` if `down` fails, or if anything would be lost.

    An object that does not fit its model, or for which `up` fails, comes out empty, with all that it had in an
    annotation. An error would break every list of the kind, and with that the deletion of any namespace. A server-side
    apply also asks for objects with half of their fields.
    """
    older = {each.model.KIND.api_version: ways(model, each, obj.get("metadata") or {}) for each in model._older}
    if strange := {obj["apiVersion"], api_version} - {model.KIND.api_version, *older}:
        raise Inconvertible(f"this release of the operator does not know {min(strange)}")
    if obj["apiVersion"] in older and obj["apiVersion"] != api_version:
        obj = _converted(obj, *older[obj["apiVersion"]], tolerant=True)
    if api_version in older and obj["apiVersion"] != api_version:
        obj = _converted(obj, *reversed(older[api_version]), tolerant=False)
    return obj


def older_specs(model: type[Resource] | None, obj: Json) -> Iterator[Json]:
    """The object's spec as each older version shows it."""
    if model is None:
        return
    for each in model._older:
        with contextlib.suppress(Inconvertible):
            yield convert(model, {**obj, "apiVersion": model.KIND.api_version}, each.model.KIND.api_version)["spec"]


def why_unconverted(obj: Json) -> str:
    note = _read(annotations_of(obj).get(UNCONVERTED))
    return f"it was written in {note.get('version')}, and {note.get('error')}" if note else ""


def require_converted(obj: Json) -> None:
    """Its empty spec might well fit the model, and mean something else."""
    if why := why_unconverted(obj):
        advice = f"Correct it in that version, or write its spec in this one and remove the annotation {UNCONVERTED}"
        raise Refused(f"{why}. {advice}", reason="Unconverted")


def _converted(obj: Json, there: Way, back: Way, *, tolerant: bool) -> Json:
    source, target, annotations = there.source.KIND, there.target.KIND, dict(annotations_of(obj))
    body = {name: value for name, value in obj.items() if name not in HEADER}
    rest = values.kept({"status": body["status"]}, schema_of(there.target)) if "status" in body else {}
    rest |= {"spec": {}} if "spec" in body else {}  # without one, the server would refuse even to remove a finalizer
    note = _read(annotations.get(UNCONVERTED))
    if UNCONVERTED in annotations:
        blanks = _blank(there.source, {}), _blank(there.source, note.get("defaults"))
        if body.get("spec") not in (None, {}, *blanks):
            del annotations[UNCONVERTED]  # someone has written a spec in its place
            note = {}
    if note:
        result = rest
        if note.get("version") == target.version and isinstance(note.get("body"), dict):
            result = note["body"]
            if standard := _standard(rest):  # it says why the object is stalled, and means the same in every version
                had = result.get("status")
                result["status"] = {**(had if isinstance(had, dict) else {}), **standard}
            del annotations[UNCONVERTED]
    else:
        try:
            result = _restored(body, there, back, _read(annotations.get(KEPT + target.version)))
        except (InvalidObject, Inconvertible) as error:
            if isinstance(error, Inconvertible) and not tolerant:
                raise
            note = {"version": source.version, "error": clip(str(error), 500), "body": body}
            # The server stores these in the empty spec, and a later release may have others.
            note["defaults"] = _blank(there.target, {})
            result, annotations[UNCONVERTED] = rest, _text(note)
        else:
            for version in (source.version, target.version):
                annotations.pop(KEPT + version, None)
            whole = values.filled(body, schema_of(there.source))
            got, had = differing(_attempted(back, result) or {}, whole)
            if whole.get("spec") != body.get("spec"):
                # Only a server-side apply sends such an object. It would take a default for a field that must stay.
                result["spec"] = values.unfilled(result.get("spec"), schema_of(there.target)["properties"]["spec"])
            if got or had:
                annotations[KEPT + source.version] = _text({"got": got, "had": had})
    if sum(len(f"{key}{text}".encode()) for key, text in annotations.items()) > ANNOTATIONS_BYTES:
        raise Inconvertible(f"what {target.version} cannot express does not fit into its annotations")
    metadata = {name: value for name, value in (obj.get("metadata") or {}).items() if name != "annotations"}
    metadata |= {"annotations": annotations} if annotations else {}
    return {**result, "apiVersion": target.api_version, "kind": target.name, "metadata": metadata}


def _blank(model: type[Resource], defaults: object) -> Any:
    """A spec with only these in it, as the server shows it today."""
    node = schema_of(model)["properties"]["spec"]
    return values.filled(values.kept(defaults, node), node)


def _standard(body: Json) -> Json:
    return {name: value for name, value in (body.get("status") or {}).items() if name in _STANDARD}


def _restored(body: Json, there: Way, back: Way, kept: Json) -> Json:
    """With what the object had in the target's version before, as far as that undoes no edit."""
    fresh = there(body)
    if not (isinstance(kept.get("got"), dict) and isinstance(kept.get("had"), dict)):
        return fresh
    whole: Json = rebased(kept["got"], fresh, kept["had"], schema_of(there.target))
    meant = content_of(body), content_of(_attempted(back, fresh) or body)

    def is_faithful(candidate: Json) -> bool:
        return (shown := _attempted(back, candidate)) is not None and content_of(shown) in meant

    if is_faithful(whole):
        return whole
    result = {**whole, "spec": fresh.get("spec") or {}}
    for name, value in (whole.get("spec") or {}).items():
        if is_faithful(candidate := {**result, "spec": {**result["spec"], name: value}}):
            result = candidate
    return result


def _attempted(way: Way, body: Json) -> Json | None:
    with contextlib.suppress(InvalidObject, Inconvertible):
        return way(body)
    return None


def _read(text: str | None) -> Json:
    """Anyone who may edit the object may have changed it."""
    with contextlib.suppress(orjson.JSONDecodeError):
        if text and isinstance(found := orjson.loads(text), dict):
            return unpacked(str(found["packed"])) if "packed" in found else found
    return {}


def _text(note: Json) -> str:
    text = orjson.dumps(note, option=orjson.OPT_SORT_KEYS)
    return (text if len(text) <= _LARGEST_PLAIN else orjson.dumps({"packed": packed(note)})).decode()
