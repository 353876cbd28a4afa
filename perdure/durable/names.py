"""The names under which things are kept in Temporal."""

from __future__ import annotations

import hashlib
import re
from datetime import timedelta

from temporalio.common import SearchAttributeKey

from perdure.objects.kind import Key

QUEUE_PREFIX = "perdure/"
LIMITS_PREFIX = "perdure.limits/"
RUNS_PREFIX = "perdure.runs/"
SIGNAL = UPDATE = "wake"
KEEP, KEEP_RUN = "keep", "keep-run"
QUERY = "describe"
MEMO = "perdure"
OBSERVER = "perdure.pass-ended"

PLAN, CHECK, REPORT = "plan", "check", "report"
LOOK = "look"
ELSEWHERE = "WatchedElsewhere"
"""The type of the failure by which a worker leaves an activity to another, which watches the object."""
IN_ORDER = "InOrder"
"""The type of the failure by which a check that has found nothing asks for the next."""
CHECKS = "checks-"
"""Begins the id of an activity whose attempts are the timed checks of an object that is in order."""
BAR = "wait-"
"""Begins the id of an activity that only draws a procedure's wait in the timeline."""

CONTROLLER = SearchAttributeKey.for_keyword("PerdureController")
CLUSTER = SearchAttributeKey.for_keyword("PerdureCluster")
NAMESPACE = SearchAttributeKey.for_keyword("PerdureNamespace")
PHASE = SearchAttributeKey.for_keyword("PerdurePhase")
SEARCH_ATTRIBUTES = (CONTROLLER, CLUSTER, NAMESPACE, PHASE)

TASK_TIMEOUT = timedelta(seconds=5)
"""How long a dead worker keeps a workflow task. A live one renews it with a fifth to spare, even under load."""

_LONGEST_ID = 255  # on PostgreSQL


def site(cluster_id: str, scope_id: str) -> str:
    """What stands for the cluster's id in the names below, so that each scope has workflows and queues of its own."""
    return f"{cluster_id}@{scope_id}" if scope_id else cluster_id


def cluster_of(queue: str) -> str:
    return queue.rpartition("/")[2].partition("@")[0]


def unscoped(workflow_id: str) -> str:
    """For what must still be found when its object has moved to another scope."""
    return re.sub(r"^([^/]+/[^/@]+)@[^/]+", r"\1", workflow_id)


def task_queue(controller: str, cluster_id: str) -> str:
    return f"{QUEUE_PREFIX}{controller}/{cluster_id}"


def runs_queue(controller: str, cluster_id: str) -> str:
    return f"{RUNS_PREFIX}{controller}/{cluster_id}"


def limits_queue(cluster_id: str) -> str:
    return LIMITS_PREFIX + cluster_id


def limit_id(cluster_id: str, name: str) -> str:
    return f"{limits_queue(cluster_id)}/{name}"


def workflow_id(controller: str, cluster_id: str, key: Key) -> str:
    """`CONTROLLER/CLUSTER-ID/[KIND/][NAMESPACE/]NAME`. A kind begins with a capital, which no namespace does."""
    return _fitted(f"{controller}/{cluster_id}/{key}")


def run_id(owner: str, run: str, action: str = "") -> str:
    """`OWNER/RUN-ID`, after the id of the object's workflow. The workflow that an action starts has its name added."""
    return _fitted("/".join(filter(None, (owner, run, action))))


def _fitted(name: str) -> str:
    whole = name.encode()
    if len(whole) <= _LONGEST_ID:
        return whole.decode()
    return f"{whole[: _LONGEST_ID - 17].decode(errors='ignore')}~{hashlib.sha256(whole).hexdigest()[:16]}"
