"""Every child of an installation, with the rules for its drift."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from activities.sesame import drift, rbac, services, workloads
from activities.sesame.installation import REMEMBERED, Installation
from activities.sesame.ownership import owner_labels
from perdure import Json, Kind
from perdure.apis.builtin import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SERVICE,
    SERVICE_ACCOUNT,
)


class Child(NamedTuple):
    kind: Kind
    manifest: Json
    corrected: Callable[[Json, Json], Json] = drift.as_created
    replaced_if: Callable[[Json, Json], bool] = drift.never


class Children(NamedTuple):
    namespace: Child
    accounts_and_roles: list[Child]
    bindings: list[Child]
    job: Child
    workloads: list[Child]


@lru_cache(REMEMBERED)
def children_of(wanted: Installation, image: str, envoy_image: str) -> Children:
    """The result is shared: never change it."""
    return Children(
        namespace=Child(NAMESPACE, {"metadata": {"name": wanted.target, "labels": owner_labels(wanted.owner)}}),
        accounts_and_roles=[
            *(Child(SERVICE_ACCOUNT, account) for account in rbac.accounts(wanted)),
            Child(CLUSTER_ROLE, rbac.cluster_role(wanted), drift.cluster_role),
            Child(ROLE, rbac.role(wanted)),
        ],
        bindings=[
            Child(CLUSTER_ROLE_BINDING, rbac.cluster_role_binding(wanted), replaced_if=drift.other_role),
            Child(ROLE_BINDING, rbac.role_binding(wanted), replaced_if=drift.other_role),
        ],
        job=Child(JOB, workloads.certgen_job(wanted, image), drift.job, drift.other_pods),
        workloads=[
            Child(CONFIG_MAP, workloads.config_map(wanted), drift.config_map),
            Child(DEPLOYMENT, workloads.deployment(wanted, image), drift.workload, drift.other_selector),
            Child(DAEMON_SET, workloads.daemon_set(wanted, image, envoy_image), drift.workload, drift.other_selector),
            Child(SERVICE, services.sesame_service(wanted), drift.service),
            Child(SERVICE, services.envoy_service(wanted), drift.service),
        ],
    )
