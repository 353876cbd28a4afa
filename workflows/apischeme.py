"""One workflow for each APIScheme. After a rename, the old endpoint works until the new one is published."""

from activities.apischeme.late import hand_over_notes, remove_late_records, watch_withdrawn_names
from activities.apischeme.steps import (
    check_inputs,
    copy_allow_list,
    ensure_service,
    publish_records,
    reserve_name,
    retire_old_names,
    withdraw_records,
)
from perdure import Stage, Workflow, add_finalizer

WORKFLOW = Workflow(
    "APIScheme",
    ensure=[
        Stage(copy_allow_list, remove_late_records, go_on=True),  # first: no trouble with the new name may stop them
        check_inputs,
        add_finalizer,
        reserve_name,
        ensure_service,
        publish_records,
        retire_old_names,
    ],
    delete=[Stage(remove_late_records, go_on=True), withdraw_records, hand_over_notes],
    sweep=[watch_withdrawn_names],
    one_go=True,
)
