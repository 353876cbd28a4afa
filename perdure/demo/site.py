"""Gives controllers what they need in a lab: CRDs, a second cluster, a cloud and settings."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from perdure.apis.builtin import NAMESPACE
from perdure.demo import examples
from perdure.demo.cloud import Cloud
from perdure.lab import Cluster, Lab, LabError, Process
from perdure.lab.network import HOST, Ports, answers
from perdure.objects.kind import LOCAL, Kind
from perdure.runtime import crds
from perdure.sdk.controller import Controller

CLUSTER_ID = "lab"
HUB_NAMESPACE = "kubeslice-shops"
LEADER_NAMESPACE = "antrea-multicluster"

# The settings that the bundled controllers' examples assume.
_SETTINGS = {
    "apischeme": {"apischeme_namespaces": "openshift-cloud-ingress-operator"},
    "serviceexport": {"cluster_name": "east", "hub_namespace": HUB_NAMESPACE},
    "resourceimport": {"cluster_name": "east", "leader_namespace": LEADER_NAMESPACE, "member_namespace": "kube-system"},
}
_REMOTE_NAMESPACES = {"serviceexport": HUB_NAMESPACE, "resourceimport": LEADER_NAMESPACE}


class Site:
    """`names` are the controllers as `--controllers` takes them. The lab's second API server is every other cluster."""

    def __init__(self, lab: Lab, names: Sequence[str], controllers: Sequence[Controller]) -> None:
        self.lab, self.controllers = lab, controllers
        self.env = {"PERDURE_CONTROLLERS": ",".join(names), "PERDURE_CLUSTER_ID": CLUSTER_ID}
        self.env["PERDURE_TEMPORAL_UI_URL"] = lab.ui_url or ""
        self._bundled = {each.name for each in controllers if each.name in names}
        with ThreadPoolExecutor(2) as pool:
            cloud = pool.submit(Cloud, lab) if "apischeme" in self._bundled else None
            remote = pool.submit(self._prepare_remote) if any(each.clusters for each in controllers) else None
            self._install_crds(lab.cluster)
            self.remote = remote.result() if remote else None
            self.cloud = cloud.result() if cloud else None
        if self.cloud:
            examples.apply(lab.cluster, examples.read("apischeme/namespaces.yaml", "apischeme/lab/infrastructure.yaml"))
        for controller in controllers:
            values = dict(_SETTINGS.get(controller.name, {})) if controller.name in self._bundled else {}
            values |= {f"{name}_kubeconfig": str(lab.remote().kubeconfig) for name in controller.clusters}
            self.env |= {f"PERDURE_{name.upper().replace('-', '_')}": value for name, value in values.items()}

    def cluster_of(self, kind: Kind) -> Cluster:
        return self.lab.cluster if kind.cluster == LOCAL else self.lab.remote()

    def start_operator(self, *flags: str, cwd: Path | None = None) -> Process:
        """Returns once it is ready. Started again, it is the same command in a new process."""
        with closing(Ports()) as ports:
            port = ports.reserve()
            command = [sys.executable, "-P", "-m", "perdure", "run", *flags]
            if cwd:
                command = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(cwd), *command]
            env = {**self.env, "PERDURE_HEALTH_PROBE_BIND_ADDRESS": f"{HOST}:{port}"}
            # One that serves its probes elsewhere, or not at all, is not waited for.
            probed = not any(flag.startswith(("--health-probe-bind-address", "--dry-run")) for flag in flags)
            return self.lab.spawn("operator", command, env, ready=lambda: not probed or answers(port, "/readyz"))

    def write_env(self) -> Path:
        """A file for a shell to source, so that kubectl, temporal and perdure use the lab and nothing else."""
        ours = {name: value for name, value in (self.lab.env | self.env).items() if os.environ.get(name) != value}
        ours.pop("PYTHONUNBUFFERED", None)
        dropped = [name for name in os.environ if name not in self.lab.env | self.env and name.isidentifier()]
        lines = [f"unset {name}" for name in dropped if name != "PERDURE_LAB_BIN"]
        lines += [f"export {name}={shlex.quote(value)}" for name, value in ours.items()]
        folders = f"{Path(self.lab.bin('kubectl')).parent}:{Path(sys.executable).parent}"
        lines.append(f'export PATH={shlex.quote(folders)}:"$PATH"')
        path = self.lab.dir / "env"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def _prepare_remote(self) -> Cluster:
        remote = self.lab.remote()
        self._install_crds(remote)
        for name in filter(None, map(_REMOTE_NAMESPACES.get, self._bundled)):
            remote.apply({"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.name, "metadata": {"name": name}})
        return remote

    def _install_crds(self, cluster: Cluster) -> None:
        wanted = crds.stand_ins(self.controllers) | crds.generated(self.controllers)
        local = cluster is self.lab.cluster
        cluster.install(
            crd for kind, crd in wanted.items() if (kind.cluster == LOCAL) == local and not _serves(cluster, kind)
        )


def _serves(cluster: Cluster, kind: Kind) -> bool:
    try:
        return bool(cluster.kind_of({"apiVersion": kind.api_version, "kind": kind.name}))
    except LabError:
        return False
