"""Where the leader is, and which member this is."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import Field

from perdure import Context, Settings
from perdure.apis.antrea import ResourceImport
from perdure.objects.names import NamespaceName


class ImportSettings(Settings):
    leader_kubeconfig: Path
    """The kubeconfig file of the ClusterSet's leader."""
    leader_namespace: NamespaceName
    """The leader's namespace that holds the ResourceImports."""
    cluster_name: Annotated[str, Field(min_length=1)]
    """This cluster's name, as the other clusters know it."""
    member_namespace: NamespaceName
    """This cluster's namespace for ClusterInfoImports."""
    allow_empty_leader: bool = False
    """Delete imported objects, however many, even if the leader is found empty or restored. It releases held ones."""


ImportContext = Context[ResourceImport, ImportSettings]
