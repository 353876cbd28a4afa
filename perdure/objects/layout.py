"""What a merge needs to know of a kind's schema, taken from the server's OpenAPI document."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from perdure.base.digest import digest
from perdure.objects.kind import Json

KEYED_BY_RULE: Mapping[str, Json] = {
    "imagePullSecrets": {"name": ""},
    "tolerations": {"key": "", "operator": "Equal", "value": "", "effect": ""},
}
"""Platforms add to these lists, though most schemas give them no keys."""

_BUILT_IN = "io.k8s.api"


@dataclass(eq=False, slots=True)
class Layout:
    """One place in a kind's objects. Schemas can be recursive, so one is filled in after it is made."""

    name: str = ""
    """The type's name, such as `PodSpec`, if it is one of Kubernetes' own."""
    fields: Mapping[str, Layout] = field(default_factory=dict)
    rest: Layout | None = None
    """Of a list's items, or of the values of a mapping with free keys."""
    keys: Json = field(default_factory=dict)
    """The fields that tell a list's items apart, each with its default."""
    closed: bool = False
    """The keyed list has no room for the items of others."""
    required: Sequence[str] = ()
    atomic: bool = False
    """`managedFields` gives the mapping to one manager as a whole."""
    drops_empty: bool = False
    scalable: bool = False
    """The kind has a scale subresource."""

    def of(self, name: str) -> Layout:
        found = self.fields.get(name) or self.rest or UNKNOWN
        return replace(found, keys=KEYED_BY_RULE[name]) if name in KEYED_BY_RULE and not found.keys else found

    @property
    def item(self) -> Layout:
        return self.rest or UNKNOWN

    def is_keyed(self, value: object) -> bool:
        return bool(self.keys) and isinstance(value, list) and all(isinstance(item, dict) for item in value)

    def key_of(self, item: Json) -> str:
        """A digest, since notes hold these."""
        values = [default if item.get(name) in (None, "") else item[name] for name, default in self.keys.items()]
        return digest(values, 10)

    def by_key(self, items: Sequence[Json]) -> dict[str, Json]:
        """In order. The server lets some keys repeat, so a repeat gets a number."""
        found, counts = {}, Counter[str]()
        for item in items:
            key = self.key_of(item)
            found[f"{key}.{counts[key]}" if counts[key] else key] = item
            counts[key] += 1
        return found


UNKNOWN = Layout()
FLAT = Layout(rest=Layout(drops_empty=True, rest=Layout(drops_empty=True)))
"""That of a ConfigMap or a Secret, which are not worth a request."""


def layouts_in(document: Json, api_version: str) -> dict[str, Layout]:
    """By the names of the kinds."""
    reader, (group, _, version) = _Reader(document), api_version.rpartition("/")
    found = {
        kind["kind"]: reader.named(name)
        for name, schema in reader.schemas.items()
        for kind in schema.get("x-kubernetes-group-version-kind", ())
        if (kind.get("group", ""), kind["version"]) == (group, version)
    }
    paths = document.get("paths") or {}
    for path in paths:
        parent = paths.get(path.removesuffix("/scale"), {}) if path.endswith("}/scale") else {}
        if (name := parent.get("get", {}).get("x-kubernetes-group-version-kind", {}).get("kind")) in found:
            found[name].scalable = True
    return found


class _Reader:
    def __init__(self, document: Json) -> None:
        self.schemas: Json = document.get("components", {}).get("schemas") or {}
        self._named: dict[str, Layout] = {}

    def named(self, name: str) -> Layout:
        if name not in self._named:
            built_in = name.startswith(_BUILT_IN)
            self._named[name] = Layout(name.rpartition(".")[2] if built_in else "")
            self._fill(self._named[name], self.schemas.get(name, {}), built_in)
        return self._named[name]

    def _read(self, schema: object, built_in: bool) -> Layout:
        if not isinstance(schema, dict):
            return UNKNOWN
        if name := _reference(schema):
            return self.named(name)
        return self._fill(Layout(), schema, built_in) if schema.get("type") in ("object", "array") else UNKNOWN

    def _fill(self, layout: Layout, schema: Json, built_in: bool) -> Layout:
        layout.fields = {name: self._read(each, built_in) for name, each in schema.get("properties", {}).items()}
        if rest := schema.get("items") or schema.get("additionalProperties"):
            layout.rest = self._read(rest, built_in)
        if keys := schema.get("x-kubernetes-list-map-keys"):
            item = schema.get("items", {})
            known = (self.schemas.get(_reference(item)) or item).get("properties", {})
            layout.keys = {name: known.get(name, {}).get("default", "") for name in sorted(keys)}
        layout.required = schema.get("required", ())
        layout.atomic = schema.get("x-kubernetes-map-type") == "atomic"
        layout.drops_empty = built_in and "additionalProperties" in schema  # Go leaves an empty map out
        return layout


def _reference(schema: Json) -> str:
    return str(schema.get("$ref") or (schema.get("allOf") or [{}])[0].get("$ref", "")).rpartition("/")[2]
