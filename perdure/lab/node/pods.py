"""One pod, from its binding to its removal."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from perdure.apis.builtin import POD
from perdure.lab.errors import LabError
from perdure.lab.process import Process
from perdure.objects.fields import labels_of
from perdure.objects.kind import Json, Key
from perdure.programs.network import answers

if TYPE_CHECKING:
    from perdure.lab.node.kubelet import Kubelet

_LOOK_SECONDS, _BACK_OFF_SECONDS = 0.1, 1


@dataclass(frozen=True)
class Image:
    programs: Path
    """The folder that stands for its PATH."""
    env: Mapping[str, str] = field(default_factory=dict)


class Pod:
    def __init__(self, kubelet: Kubelet, obj: Json) -> None:
        self.key, self.uid, self.labels = Key.of(obj), obj["metadata"]["uid"], labels_of(obj)
        self.ready = False
        """What its readiness probe says."""
        self.serving = False
        """It has been ready, and since then its process has neither ended nor been told to."""
        self._kubelet, self._cluster, self._spec = kubelet, kubelet.lab.cluster, obj["spec"]
        self._container, self._path = (
            obj["spec"]["containers"][0],
            self._cluster.path(POD, self.key.name, self.key.namespace),
        )
        self._ending, self._crashed, self._starting = threading.Event(), False, threading.Lock()
        self._process: Process | None = None
        self._thread = threading.Thread(target=self._live, name=str(self.key), daemon=True)
        self._thread.start()

    def crash(self) -> None:
        """Kills its process, and starts none until `recover`."""
        with self._starting:
            self._crashed = True
            if self._process:
                self._go_down()
                self._process.kill()

    def recover(self) -> None:
        self._crashed = False

    def end(self) -> None:
        self._ending.set()

    def join(self) -> None:
        self._thread.join()

    def _live(self) -> None:
        # Only a pod on a node is given time to stop when it is deleted.
        self._tell("POST", "/binding", {"metadata": {"name": self.key.name}, "target": {"name": "lab"}})
        while not self._ending.is_set():
            process = self._start()
            if process and not self._watch(process):
                if self._spec["restartPolicy"] == "Never":
                    phase = "Failed" if process.returncode else "Succeeded"
                    self._report(phase, {"terminated": {"exitCode": process.returncode}})
                    self._ending.wait()
                else:
                    self._report("Running", {"waiting": {"reason": "CrashLoopBackOff"}})
            self._ending.wait(_BACK_OFF_SECONDS)
        self._go_down()
        if self._process:
            self._process.stop(self._spec["terminationGracePeriodSeconds"])
        self._tell("DELETE", "", {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}})

    def _start(self) -> Process | None:
        if not (image := self._kubelet.images.get(self._container["image"])):
            self._report("Pending", {"waiting": {"reason": "ImagePullBackOff"}})
            return None
        try:
            with self._starting:
                if not self._crashed:
                    program, *arguments = self._command()
                    name = f"{self.key.namespace}.{self.key.name}"
                    self._process = self._kubelet.lab.spawn(name, [image.programs / program, *arguments], image.env)
                    return self._process
        except LabError as error:  # as when a claim is not there yet
            self._report("Pending", {"waiting": {"reason": "ContainerCreating", "message": str(error)}})
        return None

    def _command(self) -> list[str]:
        words = [self._kubelet.addresses.translate(self.key, word) for word in self._container["command"]]
        volumes = {each["name"]: each for each in self._spec.get("volumes", ())}
        for mount in self._container.get("volumeMounts", ()):
            name = volumes[mount["name"]]["persistentVolumeClaim"]["claimName"]
            folder = self._kubelet.volume(Key(self.key.namespace, name))
            words = [re.sub(rf"(^|=){re.escape(mount['mountPath'])}(?=/|$)", rf"\g<1>{folder}", word) for word in words]
        return words

    def _watch(self, process: Process) -> bool:
        """Probes it until the pod or the process ends, and returns whether it still runs."""
        probe, failures, looks = self._container.get("readinessProbe"), 0, 0
        self._report("Running", {"running": {}})
        while not self._ending.wait(_LOOK_SECONDS):
            if not process.running:
                self._go_down()
                return False
            looks += 1
            if not (probe and self.ready and looks * _LOOK_SECONDS < probe["periodSeconds"]):
                looks, failures = 0, 0 if self._passes(probe) else failures + 1
                self._set_ready(not failures or (self.ready and failures < probe["failureThreshold"]))
        return True

    def _passes(self, probe: Json | None) -> bool:
        if probe is None:
            return True
        return answers(self._kubelet.addresses.port(self.key, probe["httpGet"]["port"]), probe["httpGet"]["path"])

    def _set_ready(self, ready: bool) -> None:
        if ready != self.ready and not self._crashed:
            self.ready, self.serving = ready, True
            self._report("Running", {"running": {}})

    def _go_down(self) -> None:
        was_serving, self.ready, self.serving = self.serving, False, False
        if was_serving and (on_down := self._kubelet.on_down):
            on_down(self)

    def _report(self, phase: str, state: Json) -> None:
        container = {name: self._container[name] for name in ("name", "image")}
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(self.ready)}],
            "containerStatuses": [{**container, "state": state, "ready": self.ready}],
        }
        self._tell("PATCH", "/status", {"metadata": {"uid": self.uid}, "status": status})

    def _tell(self, method: str, subresource: str, body: Json) -> None:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with suppress(LabError):  # the pod may have gone
            self._cluster.request(method, self._path + subresource, body, content_type=content_type)
