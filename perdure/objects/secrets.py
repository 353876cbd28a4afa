"""What a Secret is, and how its values are kept out of all that Perdure shows."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping

from perdure.base.digest import digest
from perdure.base.errors import Refused
from perdure.base.redaction import MASK
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Kind
from perdure.objects.once import Once
from perdure.objects.patches import like

FINGERPRINT = "fp-"
_PARTS = ("data", "stringData")


def is_secret(kind: Kind) -> bool:
    """In any cluster. Another group's kind of that name is none."""
    return kind.resource == "secrets"


def values_of(kind: Kind, obj: Json | None) -> Iterator[str | bytes]:
    """None, unless `obj` is a Secret, however malformed."""
    for part in _PARTS if obj and is_secret(kind) else ():
        found = dig(obj, part)
        for value in map(str, filter(None, found.values())) if isinstance(found, Mapping) else ():
            try:
                yield base64.b64decode(value, validate=True) if part == "data" else value
            except ValueError:
                yield value


def with_data(kind: Kind, manifest: Json) -> Json:
    """A Secret's manifest as the server would store it: with its `stringData` as `data`."""
    if not (is_secret(kind) and "stringData" in manifest):
        return manifest
    body, texts = {key: value for key, value in manifest.items() if key != "stringData"}, manifest["stringData"]
    if not texts:
        return body
    if not all(isinstance(text, str | Once | None) for text in texts.values()):
        name = dig(manifest, "metadata", "name")
        raise Refused(f"the stringData of Secret {name} has a value that is not a string", reason="InvalidChild")
    encoded = {
        key: text.encoded() if isinstance(text, Once) else base64.b64encode(text.encode()).decode()
        for key, text in texts.items()
        if text is not None
    }
    return {**body, "data": like(texts, {**(body.get("data") or {}), **encoded})}


def fingerprint(kind: Kind, obj: Json | None) -> str:
    """Of a ConfigMap's or a Secret's content. Whoever would test a guess at a Secret needs its uid too."""
    if obj is None:
        return "absent"
    salt = obj["metadata"]["uid"] if is_secret(kind) else ""
    return FINGERPRINT + digest([salt, obj.get("data") or {}, obj.get("binaryData") or {}], 12)


def shown_by(kind: Kind, obj: Json) -> Iterator[str]:
    """What all its readers know. Not its status, which may hold an error's text from before it was masked."""
    meta = obj.get("metadata", {})
    yield from _texts([meta.get("name"), meta.get("namespace"), meta.get("labels")])
    if not is_secret(kind):
        yield from _texts(meta.get("annotations"))
        yield from _texts({field: value for field, value in obj.items() if field not in ("metadata", "status")})


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def blame(kind: Kind, error: Exception) -> str:
    """An error raised over an object that no step has read, and whose values are therefore not masked."""
    return type(error).__name__ if is_secret(kind) else repr(error)


def masked(secret: Json | None, before: Json | None) -> Json | None:
    """A Secret with a mask for each value, which tells whether that differs from what it was `before`."""

    def mask(part: str, name: str, value: object) -> str:
        return MASK if dig(before, part, name) in (None, value) else f"{MASK} (changed)"

    if secret is None:
        return None
    parts = [part for part in _PARTS if secret.get(part)]
    return secret | {part: {name: mask(part, name, value) for name, value in secret[part].items()} for part in parts}
