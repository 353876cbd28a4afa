"""The files of examples/, which a wheel carries beside this module."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from perdure.base import yaml_text
from perdure.lab import Cluster, LabError
from perdure.objects.kind import Json

_PLACES = (Path(__file__).with_name("examples"), Path(__file__).parents[1] / "examples")


def place_of(file: str) -> Path:
    """The folder that stands for examples/."""
    if place := next((place for place in _PLACES if (place / file).is_file()), None):
        return place
    raise LabError(f"this installation of Perdure lacks examples/{file}")


def read(*files: str) -> list[Json]:
    texts = ((place_of(file) / file).read_text("utf-8") for file in files)
    return [manifest for text in texts for manifest in yaml_text.load_all(text) if manifest]


def apply(cluster: Cluster, manifests: Iterable[Json]) -> None:
    """Also writes a manifest's status, which stands for the work of a controller that the lab does not have."""
    for manifest in manifests:
        meta = cluster.apply(manifest)["metadata"]
        if "status" in manifest:
            status = {"status": manifest["status"]}
            cluster.patch_status(cluster.kind_of(manifest), meta["name"], meta.get("namespace"), status)
