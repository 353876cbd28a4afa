"""The flags of `serviceexport`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import Field

from perdure import CommaList, Context, Settings
from perdure.apis.kubeslice import ServiceExport

_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


class ExportSettings(Settings):
    # Both names go into label values and the names of objects, so a bad one would fail every export.
    cluster_name: Annotated[str, Field(pattern=rf"^{_WORD}(\.{_WORD})*$", max_length=63)]
    """This cluster's name, as the other clusters know it."""
    hub_namespace: Annotated[str, Field(pattern=f"^{_WORD}$", max_length=63)]
    """The KubeSlice project's namespace on the hub."""
    hub_kubeconfig: Path
    """The kubeconfig file of the KubeSlice hub."""
    disabled_events: CommaList = ()
    """Reasons of ServiceExport Events that are not to be recorded, separated by commas."""


ExportContext = Context[ServiceExport, ExportSettings]
