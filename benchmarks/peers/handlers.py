"""The same write from Kopf's change handlers."""

from __future__ import annotations

from typing import Any

import kopf

from benchmarks.peers.mirroring import connect, mirror

kopf.on.login()(kopf.login_with_kubeconfig)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    memo.http = connect()


@kopf.on.create("multicluster.alibaba.com", "v1", "remoteendpointslice")
@kopf.on.update("multicluster.alibaba.com", "v1", "remoteendpointslice")
async def write(name: Any, labels: Any, spec: Any, memo: Any, **_: Any) -> None:
    await mirror(memo.http, name, labels, spec)
