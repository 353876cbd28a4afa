"""One workflow for each global Service. Deletion needs no step: the garbage collector removes the mirrors."""

from activities.globalservice.steps import mirror_sources, prune_mirrors
from perdure import Stage, Workflow

WORKFLOW = Workflow("GlobalService", ensure=[Stage(prune_mirrors, mirror_sources)])
