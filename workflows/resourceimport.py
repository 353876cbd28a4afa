"""One workflow for each import that this member takes, and a short one for each object that no import claims."""

from activities.resourceimport.steps import (
    import_cluster_info,
    import_endpoints,
    import_policy,
    import_service,
    renew_claims,
)
from activities.resourceimport.sweep import remove_orphan
from perdure import Stage, Workflow

WORKFLOW = Workflow(
    "ResourceImport",
    ensure=[Stage(import_service, import_endpoints, import_policy, import_cluster_info, renew_claims)],
    sweep=[remove_orphan],
)
