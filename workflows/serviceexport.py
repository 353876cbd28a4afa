"""One workflow for each ServiceExport. A step that is not done ends the pass, and leaves the rest as it is."""

from activities.serviceexport.routing import delete_istio_objects, program_istio
from activities.serviceexport.steps import (
    delete_record,
    find_endpoints,
    label_slice,
    publish_record,
    release,
    start_status,
)
from perdure import Workflow

WORKFLOW = Workflow(
    "ServiceExport",
    ensure=[label_slice, start_status, find_endpoints, publish_record, program_istio],
    delete=[delete_record, delete_istio_objects, release],
)
