"""Gives each of the cluster's pods a thread that runs it."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from perdure.apis.builtin import NAMESPACE, PERSISTENT_VOLUME_CLAIM, POD
from perdure.lab import servers
from perdure.lab.errors import LabError
from perdure.lab.lab import Lab
from perdure.lab.node.addresses import Addresses
from perdure.lab.node.pods import Image, Pod
from perdure.lab.node.proxy import Proxy
from perdure.objects.fields import terminating
from perdure.objects.kind import Key


class Kubelet:
    """Runs pods for the length of a `with` block, under Kubernetes' own StatefulSet and Job controllers.

    A pod has one container, whose `command` comes from one of the `images`. A claim is a folder, and a port is one
    on loopback: both are replaced in the command. Nothing is isolated. `on_down` is told of each pod that stops
    serving, while it can still see the others as they are then.
    """

    env: dict[str, str]
    """Lets a program on this machine reach Services and pods by their names, over plain HTTP."""

    def __init__(self, lab: Lab, images: Mapping[str, Image], on_down: Callable[[Pod], None] | None = None) -> None:
        self.lab, self.images, self.on_down = lab, images, on_down
        self.addresses, self._volumes = Addresses(lab.cluster, self.pods), lab.dir / "volumes"
        self._pods: dict[Key, Pod] = {}
        self._closing, self._changing = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self.addresses.close)
            self.env = {"http_proxy": stack.enter_context(Proxy(self.addresses)).url}
            stack.callback(self._end)
            flags = servers.controller_manager(self.lab.cluster.kubeconfig, servers.WORKLOADS)
            stack.enter_context(self.lab.spawn("workloads", [self.lab.bin("kube-controller-manager"), *flags]))
            threading.Thread(target=self._follow, name="kubelet", daemon=True).start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def pods(self, namespace: str) -> list[Pod]:
        with self._changing:
            return [pod for key, pod in self._pods.items() if key.namespace == namespace]

    def volume(self, claim: Key) -> Path:
        """A claim that is deleted and made again has another."""
        if not (found := self.lab.cluster.get(PERSISTENT_VOLUME_CLAIM, claim.name, claim.namespace)):
            raise LabError(f"there is no claim {claim}")
        (folder := self._volumes / claim.namespace / str(found["metadata"]["uid"])).mkdir(parents=True, exist_ok=True)
        return folder

    def remove(self, namespace: str) -> None:
        """Deletes a namespace, and at once frees its processes, ports and folders."""
        self.lab.cluster.delete(NAMESPACE, namespace)
        for pod in self.pods(namespace):
            pod.crash()
        self.addresses.release(namespace)
        shutil.rmtree(self._volumes / namespace, ignore_errors=True)

    def _follow(self) -> None:
        while not self._closing.wait(0.1):
            with suppress(LabError):
                for event, obj in self.lab.cluster.watch(POD):
                    with self._changing:
                        if self._closing.is_set():
                            break
                        pod = self._pods.get(key := Key.of(obj))
                        if pod is None or pod.uid != obj["metadata"]["uid"]:
                            pod = self._pods[key] = Pod(self, obj)
                        if terminating(obj) or event == "DELETED":
                            pod.end()
                        if event == "DELETED":
                            del self._pods[key]

    def _end(self) -> None:
        with self._changing:
            self._closing.set()
            self.on_down, pods = None, list(self._pods.values())
        for pod in pods:
            pod.crash()
            pod.end()
        for pod in pods:
            pod.join()
