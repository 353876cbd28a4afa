"""Kubeconfig files, read and merged by kubectl's rules. A mistake in one raises `ValueError` or `OSError`."""

from __future__ import annotations

import base64
import binascii
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from perdure.base import yaml_text
from perdure.objects.kind import Json


class Fields(BaseModel):
    """Read as Go reads it: null is the same as left out, and unknown fields are ignored."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @classmethod
    def of(cls, data: object, title: str) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:  # its own text quotes the input, which may hold a token
            fault = error.errors()[0]
            problem = "it is not a mapping" if fault["type"] == "model_type" else fault["msg"]
            raise ValueError(": ".join(filter(None, (title, ".".join(map(str, fault["loc"])), problem)))) from None


class Entry(Fields):
    name: str = ""
    file: Path = Path()
    """The kubeconfig that holds it, from whose folder its relative paths start."""

    def path(self, given: str) -> Path:
        return Path(os.path.normpath(self.file.parent / given))

    def pem(self, field: str, path: str, data: str) -> bytes:
        if path and data:
            raise ValueError(f"{self.name!r} has both {field} and {field}-data: remove one")
        return self.path(path).read_bytes() if path else decoded(f"{field}-data", data)


class _Extension(Fields):
    name: str = ""
    extension: Any = None


class Cluster(Entry):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[_Extension] = []

    def authorities(self) -> bytes:
        return self.pem("certificate-authority", self.certificate_authority, self.certificate_authority_data)


class _Variable(Fields):
    name: str = Field(pattern="^[^=]+$")
    value: str = ""


class Exec(Fields):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    command: str = Field(min_length=1)
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = Field("", alias="interactiveMode")


class AuthProvider(Fields):
    name: str = ""
    config: dict[str, str | None] = {}


class User(Entry):
    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str] | None] = {}
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None


class Context(Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(Fields):
    model_config = ConfigDict(extra="allow")

    name: str = ""


class _File(Fields):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


E = TypeVar("E", bound=Entry)


@dataclass(frozen=True)
class Target:
    """What one context names."""

    context: str
    cluster: Cluster
    user: User
    namespace: str


class Kubeconfig:
    """The first file that has a name, or a current context, decides it. Files that do not exist are passed over."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.current = ""
        self._entries: dict[str, dict[str, tuple[Path, object]]] = {"cluster": {}, "user": {}, "context": {}}
        for path in paths:
            try:
                self._add(path.absolute())
            except (FileNotFoundError, NotADirectoryError):
                continue
            except ValueError as error:
                raise ValueError(f"{path}: {error}" if len(paths) > 1 else error) from None

    def names(self, section: str) -> list[str]:
        return list(self._entries[section])

    def entry(self, model: type[E], name: str) -> E:
        section = model.__name__.lower()
        if name not in self._entries[section]:
            raise ValueError(f"it has no {section} {name!r} (it has: {', '.join(self.names(section)) or 'none'})")
        file, data = self._entries[section][name]
        return model.of({**data, "name": name, "file": file} if isinstance(data, dict) else data, f"{section} {name!r}")

    def target(self, name: str) -> Target:
        context = self.entry(Context, name)
        cluster = self.entry(Cluster, context.cluster)
        needs_user = context.user and (cluster.server.startswith("https:") or context.user in self.names("user"))
        return Target(name, cluster, self.entry(User, context.user) if needs_user else User(), context.namespace)

    def _add(self, path: Path) -> None:
        content = _File.of(parse(_drain(path) if path.is_fifo() else path.read_bytes()), "")
        self.current = self.current or content.current_context
        for section, entries in self._entries.items():
            listed: list[_Named] = getattr(content, f"{section}s")
            if len({each.name for each in listed}) < len(listed):
                raise ValueError(f"two of its {section}s have the same name")
            for each in listed:
                entries.setdefault(each.name, (path, getattr(each, section, None) or {}))


def parse(content: bytes) -> Json:
    try:
        documents = yaml_text.load_all(content.decode(json.detect_encoding(content)))
    except (yaml.YAMLError, ValueError) as error:  # the full text quotes the line, which may hold a token
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        raise ValueError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    return next(iter(documents), None) or {}


def decoded(field: str, text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except binascii.Error:
        raise ValueError(f"{field} is not base64") from None


def paths_in(source: str) -> list[Path]:
    return [Path(os.path.expanduser(each)) for each in source.split(os.pathsep) if each]


@cache
def _drain(pipe: Path) -> bytes:
    """What a shell gives for `<(...)` can be read only once."""
    return pipe.read_bytes()
