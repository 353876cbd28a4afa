"""The two images."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator

from perdure import Context, Settings
from perdure.apis.sesame import Sesame

_HOST_PART = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
_REGISTRY = rf"(?:{_HOST_PART}(?:\.{_HOST_PART})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?"
_PATH_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_TAG = r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}"
_DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
_REFERENCE = rf"((?:{_REGISTRY}/)?{_PATH_PART}(?:/{_PATH_PART})*)(?::{_TAG})?(?:@(?:{_DIGEST}))?"


def _image(value: str) -> str:
    found = re.fullmatch(_REFERENCE, value)
    if not found or len(found[1]) > 255:
        raise ValueError("expected an image reference, [REGISTRY/]lower-case/path[:TAG][@sha256:DIGEST]")
    return value


Image = Annotated[str, AfterValidator(_image)]


class SesameSettings(Settings):
    sesame_image: Image = "ghcr.io/projectsesame/sesame:main"
    """The image of Sesame, of its certificate Job, and of the helpers in Envoy's pods."""
    envoy_image: Image = "docker.io/envoyproxy/envoy:v1.20.1"
    """The image of Envoy."""


SesameContext = Context[Sesame, SesameSettings]
