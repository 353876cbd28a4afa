"""Turns a pydantic model into the structural OpenAPI v3 schema that a CRD needs."""

from __future__ import annotations

import re
from typing import Any

from pydantic import BaseModel, GetJsonSchemaHandler, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema, PydanticSerializationError, SchemaError, core_schema

from perdure.objects.kind import Json
from perdure.objects.model import Keywords

PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"

# Notes from the generator to the converter. None reaches a CRD.
_PROBLEM = "x-perdure-problem"
_NO_DEFAULT = "x-perdure-no-default"
_READY_MADE = "x-perdure-ready-made"

NO_DEFAULT = Keywords({_NO_DEFAULT: True})
"""Marks a field whose default applies in Python only: the API server leaves the field absent."""

_KEPT = {
    *("type", "description", "default", "enum", "pattern", "required", "minimum", "maximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
# The formats that the API server knows and reads as pydantic does. Its "duration" is Go's, not ISO 8601's.
_FORMATS = {
    *("int32", "int64", "float", "double", "byte", "password", "date", "date-time"),
    *("uri", "email", "hostname", "ipv4", "ipv6", "cidr", "mac", "uuid", "uuid3", "uuid4", "uuid5"),
}
_SCALARS = {"string", "integer", "number", "boolean"}
_ESCAPE_OR_LOOKAROUND = re.compile(r"\\.|\(\?(?:<?[=!]|P=)")


def structural_schema(model: type[BaseModel]) -> Json:
    """The schema of `model`. Raises a TypeError that names the field if a CRD cannot express it."""
    try:
        model.model_rebuild()
        schema = model.model_json_schema(schema_generator=_Generator)
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError) as error:
        cause = " ".join(str(error).split("\n\n")[0].split()).partition(" Set `arbitrary_types_allowed")[0]
        raise TypeError(f"{model.__name__} has a field that a CRD cannot express: {cause}") from error
    return _convert(schema, model.__name__, schema.get("$defs", {}), ())


class ShapedLike:
    """Marks plain data that the CRD describes by `model`, and that Python passes on unchecked and whole."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        return {_READY_MADE: structural_schema(self._model)}


class _Generator(GenerateJsonSchema):
    """Also gives the defaults of factories, and leaves errors to the converter, which knows the field's path."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {_PROBLEM: f"has a type that JSON cannot hold ({error_info})"}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        inner = self.generate_inner(schema["schema"])
        if schema.get("default_factory_takes_data"):
            return inner
        make: Any = schema.get("default_factory", lambda: schema.get("default"))
        try:
            default, again = _plain(make()), _plain(make())
        except PydanticSerializationError as error:
            return {**inner, _PROBLEM: f"has a default that JSON cannot hold ({error})"}
        if default != again:
            return {**inner, _PROBLEM: "has a default that differs each time, but a CRD holds one fixed value"}
        return {**inner, "default": default}


def _plain(value: Any) -> Any:
    # What a model leaves unset, the API server fills in from that model's own defaults.
    plain = TypeAdapter[Any](Any).dump_python(value, mode="json", by_alias=True, exclude_unset=True)
    return sorted(plain, key=str) if isinstance(value, set | frozenset) else plain


def _convert(node: Json, path: str, models: Json, parents: tuple[str, ...]) -> Json:
    if _PROBLEM in node:
        raise TypeError(f"{path} {node[_PROBLEM]}")
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        if name in parents:
            raise TypeError(f"{path} makes {name} recursive, which a CRD cannot express; use dict[str, Any] there")
        return _convert({**models[name], **_without(node, "$ref")}, path, models, (*parents, name))
    if "anyOf" in node or "oneOf" in node:
        return _union(node, path, models, parents)
    if "prefixItems" in node:
        raise TypeError(f"{path} is a tuple of fixed length, which a CRD cannot express; use a list or a model")

    out = {**node.get(_READY_MADE, {}), **_keywords(node, path)}
    match node.get("type"):
        case "array":
            out["items"] = _convert(node.get("items", {}), f"{path}[]", models, parents)
            if node.get("uniqueItems") and out["items"].get("type") in _SCALARS:
                out.setdefault("x-kubernetes-list-type", "set")
            _check_list_keys(out, path)
        case "object" if "properties" in node:
            fields = node["properties"].items()
            out["properties"] = {name: _convert(field, f"{path}.{name}", models, parents) for name, field in fields}
            if node.get("additionalProperties"):
                out[PRESERVE_UNKNOWN] = True
            if not fields:
                del out["properties"]
        case "object":
            values = next(iter(node.get("patternProperties", {}).values()), node.get("additionalProperties"))
            if values and values is not True:
                out["additionalProperties"] = _convert(values, f"{path}[]", models, parents)
            else:
                out[PRESERVE_UNKNOWN] = True
        case "null":
            raise TypeError(f"{path} can only be None")
        case None if "enum" in out:
            raise TypeError(f"{path} has choices of several types, which a CRD cannot express")
        case None if _READY_MADE not in node:
            out[PRESERVE_UNKNOWN] = True
    if isinstance(out.get("default"), dict | list):
        out["default"] = _without_nulls(out["default"], out)
    return out


def _keywords(node: Json, path: str) -> Json:
    """The node's own keywords, in OpenAPI 3.0's dialect."""
    out = {key: value for key, value in node.items() if key in _KEPT or key.startswith("x-kubernetes-")}
    if node.get("default") is None or _NO_DEFAULT in node:
        out.pop("default", None)
    if node.get("format") in _FORMATS:
        out["format"] = node["format"]
    if "const" in node:
        out["enum"] = [node["const"]]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if exclusive in node:
            out |= {bound: node[exclusive], exclusive: True}
    for token in _ESCAPE_OR_LOOKAROUND.findall(node.get("pattern", "")):
        if token[0] == "(" or token[1] in "123456789Z":
            raise TypeError(f"{path} has a pattern with {token}, which the API server's regular expressions lack")
    return out


def _union(node: Json, path: str, models: Json, parents: tuple[str, ...]) -> Json:
    members = node.get("anyOf") or node["oneOf"]
    shared = _without(node, "anyOf", "oneOf")
    choices = [member for member in members if member.get("type") != "null"]
    if len(choices) == 1:
        out = _convert({**choices[0], **shared}, path, models, parents)
    else:
        out = _merge([_convert(choice, path, models, parents) for choice in choices], path) | _keywords(shared, path)
    # The API server drops a null from a field that is not nullable. That is right only if absent means None.
    absent_is_none = "default" in node and node["default"] is None
    if len(choices) < len(members) and not absent_is_none:
        out["nullable"] = True
        if "enum" in out:
            # The API server lets no null past an enum, even one that lists it, but skips allOf for a null.
            out["allOf"] = [{"enum": out.pop("enum")}]
    return out


def _merge(choices: list[Json], path: str) -> Json:
    """One schema that admits every choice. The model still checks what that loses, such as one choice's bounds."""
    types = {choice.get("type", "any") for choice in choices}
    if types == {"integer", "string"}:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    if types == {"integer", "number"}:
        return {"type": "number"}
    if len(types) == 1 and types <= _SCALARS:
        merged: Json = {"type": types.pop()}
        if all("enum" in choice for choice in choices):
            merged["enum"] = list(dict.fromkeys(value for choice in choices for value in choice["enum"]))
        return merged
    names = " | ".join(choice.get("type", "any") for choice in choices)
    raise TypeError(f"{path} is a union ({names}) that a CRD cannot express; give each choice its own optional field")


def _check_list_keys(array: Json, path: str) -> None:
    item = array["items"]
    for key in array.get("x-kubernetes-list-map-keys", ()):
        field = item.get("properties", {}).get(key, {})
        if field.get("type") not in _SCALARS or not (key in item.get("required", ()) or "default" in field):
            raise TypeError(f"{path} is keyed by {key!r}, which must be a scalar field that every item has")


def _without_nulls(value: Any, schema: Json) -> Any:
    """The API server refuses a default with a null in a field that is not nullable."""
    if isinstance(value, list):
        return [_without_nulls(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    fields, others = schema.get("properties", {}), schema.get("additionalProperties", {})
    return {
        key: _without_nulls(item, fields.get(key, others))
        for key, item in value.items()
        if item is not None or key not in fields or fields[key].get("nullable")
    }


def _without(node: Json, *keys: str) -> Json:
    return {key: value for key, value in node.items() if key not in keys}
