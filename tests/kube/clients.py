"""The real kubectl and Perdure, given the same kubeconfig and the same environment."""

import asyncio
import base64
import json
import os
import subprocess

import pytest
import uvloop

from perdure import ApiError
from perdure.kube.client import Client
from perdure.kube.config import Credentials

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


def encoded(content):
    return base64.b64encode(content).decode()


def with_client(paths, work, context=None, loop=asyncio.new_event_loop):
    async def run():
        client = Client(Credentials(paths and str(paths), context))
        try:
            return await work(client)
        finally:
            await client.close()

    with asyncio.Runner(loop_factory=loop) as runner:
        return runner.run(run())


async def who(client):
    return (await client.request("POST", WHO, "ask who I am", REVIEW))["status"]["userInfo"]


async def read_again(client):
    """Has the kubeconfig read again, as after a 401."""
    before = await client.credentials.connection()
    async with asyncio.timeout(30):
        while await client.credentials.connection(before) is before:
            await asyncio.sleep(0.05)


class Both:
    def __init__(self, lab, folder):
        self.lab, self.path = lab, folder / "config"
        self._review = folder / "review.json"
        self._review.write_text(json.dumps(REVIEW))

    def config(self, user=None, **cluster):
        """The lab's own, with another user and with the cluster's fields changed. None removes a field."""
        config = json.loads(self.lab.cluster.kubeconfig.read_text())
        fields = config["clusters"][0]["cluster"] | {name.replace("_", "-"): value for name, value in cluster.items()}
        config["clusters"][0]["cluster"] = {name: value for name, value in fields.items() if value is not None}
        if user is not None:
            config["users"][0]["user"] = user
        return config

    def write(self, user=None, **cluster):
        self.path.write_text(json.dumps(self.config(user, **cluster)))
        return self.path

    def kubectl(self, paths=None):
        env = os.environ | {"KUBECONFIG": str(paths or self.path), "KUBECACHEDIR": self.lab.env["KUBECACHEDIR"]}
        command = [self.lab.bin("kubectl"), "create", "--raw", WHO, "-f", self._review]
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)

    def user(self, paths=None):
        """Whom the server takes both for. Commands use asyncio's loop, and the operator uvloop."""
        done = self.kubectl(paths)
        assert done.returncode == 0, done.stderr
        theirs = json.loads(done.stdout)["status"]["userInfo"]
        for loop in (asyncio.new_event_loop, uvloop.new_event_loop):
            assert with_client(paths or self.path, who, loop=loop) == theirs
        return theirs

    def refusal(self):
        """Perdure's error, where kubectl fails too."""
        assert self.kubectl().returncode
        with pytest.raises(ApiError) as caught:
            with_client(self.path, who)
        return caught.value
