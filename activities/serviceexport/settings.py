"""The flags of `serviceexport`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from perdure import CommaList, Context, Settings
from perdure.apis.kubeslice import ServiceExport
from perdure.objects.names import NamespaceName, is_subdomain


def _worker_name(name: str) -> str:
    """It goes into label values and the names of objects, so a bad one would fail every export."""
    if len(name) > 63 or not is_subdomain(name):
        raise ValueError(f"{name!r} cannot name a KubeSlice worker: use up to 63 of a-z, 0-9 and inner '-' or '.'")
    return name


class ExportSettings(Settings):
    cluster_name: Annotated[str, AfterValidator(_worker_name)]
    """This cluster's name, as the other clusters know it."""
    hub_namespace: NamespaceName
    """The KubeSlice project's namespace on the hub."""
    hub_kubeconfig: Path
    """The kubeconfig file of the KubeSlice hub."""
    disabled_events: CommaList = ()
    """Reasons of ServiceExport Events that are not to be recorded, separated by commas."""


ExportContext = Context[ServiceExport, ExportSettings]
