"""One workflow for each Sesame: an installation of the Sesame ingress controller and its Envoy proxies."""

from activities.sesame.steps import (
    admit,
    delete_config_and_rbac,
    delete_namespace,
    delete_workloads,
    ensure_certgen_job,
    ensure_namespace,
    ensure_rbac,
    ensure_workloads,
    leave_former_targets,
)
from perdure import Stage, Workflow, add_finalizer

WORKFLOW = Workflow(
    "Sesame",
    ensure=[
        admit,
        add_finalizer,
        ensure_namespace,
        ensure_rbac,
        Stage(ensure_workloads, ensure_certgen_job, leave_former_targets),
    ],
    delete=[
        Stage(delete_workloads, go_on=True),
        Stage(delete_config_and_rbac, go_on=True),
        delete_namespace,
    ],
)
