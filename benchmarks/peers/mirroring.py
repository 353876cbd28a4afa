"""One write for one source, with no cache, comparison or clean-up."""

from __future__ import annotations

import base64
import json
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import aiohttp


def connect() -> aiohttp.ClientSession:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    return aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {user['token']}", "Content-Type": "application/apply-patch+yaml"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )


async def mirror(http: aiohttp.ClientSession, name: str, labels: Mapping[str, str], spec: Mapping[str, Any]) -> None:
    meta = {"name": name, "labels": dict(labels)}
    body = {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": meta}
    content = {field: spec[field] for field in ("addressType", "endpoints", "ports")}
    target = f"/apis/discovery.k8s.io/v1/namespaces/{spec['remoteService']['namespace']}/endpointslices/{name}"
    async with http.patch(f"{target}?fieldManager=peer&force=true", data=json.dumps(body | content)) as reply:
        await reply.read()
