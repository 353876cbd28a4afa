"""Tells whether a newer release of a controller runs beside this one, as in a rolling update.

Each worker's identity names its release and its start, and Temporal lists the workers that poll a task queue.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import socket
import sys
import time
from datetime import timedelta
from functools import cache

from temporalio.api.enums.v1 import DescribeTaskQueueMode
from temporalio.api.taskqueue.v1 import PollerInfo
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.base.digest import digest
from perdure.engine.heart import REFUSALS
from perdure.runtime.temporal.workflows import Workflows, about_queue

_TIMEOUT = timedelta(seconds=10)
_LONG_POLL = 75  # an idle worker asks again every minute
_POD_OF_DEPLOYMENT = re.compile(r".+-([b-df-hj-np-tv-z2-9]{6,10})-[b-df-hj-np-tv-z2-9]{5}")
_FORMAT = 2
"""It rises when histories get something that a worker of the last format cannot replay."""
_READS = re.compile(r" reads format (\d+) ")
_IDENTITY = re.compile(r".* \(release (\w+), since ([0-9.]+)\)")


async def pollers(client: Client, task_queue: str) -> dict[str, float]:
    """The workers that may still be polling, most recent first, each with when it last asked."""
    request, service = about_queue(client, task_queue), client.workflow_service
    found = list((await service.describe_task_queue(request, retry=True, timeout=_TIMEOUT)).pollers)
    # That shows only the queue's first partition, which a worker with a single poll may not have reached.
    request.api_mode, request.report_pollers = DescribeTaskQueueMode.DESCRIBE_TASK_QUEUE_MODE_ENHANCED, True
    request.task_queue_types.append(request.task_queue_type)
    with contextlib.suppress(RPCError):
        versions = (await service.describe_task_queue(request, timeout=_TIMEOUT)).versions_info.values()
        found += [each for version in versions for sort in version.types_info.values() for each in sort.pollers]
    latest = {each.identity: _seconds(each) for each in sorted(found, key=_seconds)}
    seen = sorted(latest.items(), key=lambda each: each[1], reverse=True)
    return {identity: at for identity, at in seen if at > time.time() - _LONG_POLL}


def _seconds(poller: PollerInfo) -> float:
    return poller.last_access_time.ToMilliseconds() / 1000


class Release:
    """Taking one release for two only delays a deletion, until a pass runs on the replica that started last."""

    def __init__(self, workflows: Workflows, traits: object, remark: str = "") -> None:
        """`traits` are what, besides the code, the operator was started with. `remark` is for the other workers."""
        host = socket.gethostname()
        pod = _POD_OF_DEPLOYMENT.fullmatch(host)  # its name holds a hash of the whole pod template
        self._workflows, self._since = workflows, time.time()
        self._name = pod[1] if pod else digest([repr(traits), _code()])
        self.identity = (
            f"{os.getpid()}@{host}{remark} reads format {_FORMAT} (release {self._name}, since {self._since:.2f})"
        )

    async def understood(self) -> bool:
        """Whether every worker can replay what this release writes. Where that cannot be seen, it is taken for so."""
        try:
            seen = await pollers(self._workflows.client, self._workflows.task_queue)
        except RPCError as error:
            return error.status in REFUSALS
        return all((match := _READS.search(identity)) and int(match[1]) >= _FORMAT for identity in seen)

    async def superseded(self) -> bool:
        try:
            seen = await pollers(self._workflows.client, self._workflows.task_queue)
        except RPCError as error:
            return error.status not in REFUSALS
        return self.superseded_among(seen)

    def superseded_among(self, seen: dict[str, float]) -> bool:
        """Whether another release began while this one ran: here, or in a worker that has since been restarted."""
        found = ((_IDENTITY.fullmatch(identity), last) for identity, last in seen.items())
        workers = [(match[1], float(match[2]), last) for match, last in found if match]
        ours = [(self._since, math.inf), *((since, last) for name, since, last in workers if name == self._name)]
        return any(first < since < last for name, since, _ in workers if name != self._name for first, last in ours)


@cache
def _code() -> str:
    paths = sorted(
        filter(None, (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())))
    )
    return digest([(path, (found := os.stat(path)).st_size, found.st_mtime) for path in paths if os.path.exists(path)])
