"""The manifests of examples/, which a wheel carries beside this module."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from perdure.base import yaml_text
from perdure.lab import Cluster, LabError
from perdure.objects.kind import Json

_PLACES = (Path(__file__).with_name("examples"), Path(__file__).parents[1] / "examples")


def read(*files: str) -> list[Json]:
    found: list[Json] = []
    for file in files:
        path = next((place / file for place in _PLACES if (place / file).is_file()), None)
        if path is None:
            raise LabError(f"this installation of Perdure lacks examples/{file}")
        found += filter(None, yaml_text.load_all(path.read_text("utf-8")))
    return found


def apply(cluster: Cluster, manifests: Iterable[Json]) -> None:
    """Also writes a manifest's status, which stands for the work of a controller that the lab does not have."""
    for manifest in manifests:
        meta = cluster.apply(manifest)["metadata"]
        if "status" in manifest:
            status = {"status": manifest["status"]}
            cluster.patch_status(cluster.kind_of(manifest), meta["name"], meta.get("namespace"), status)
