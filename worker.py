"""Binds each controller's workflow, steps and watches. `python worker.py` is `perdure run`.

Each function imports its own parts, so that a process loads only the controllers that it runs. None is `strict`:
like its original, each must work with whichever version of another project's CRDs is installed.
"""

import sys

from perdure import Controller, Permission
from perdure.apis.builtin import SERVICE


def apischeme() -> Controller:
    from activities.apischeme.connection import PERMISSIONS
    from activities.apischeme.ledger import LEDGER
    from activities.apischeme.rules import FINALIZER
    from activities.apischeme.settings import APISchemeSettings
    from activities.apischeme.status import ALL_READY, report_state
    from activities.apischeme.unconfirmed import UNCONFIRMED
    from perdure.apis.openshift import APIScheme
    from watchers.apischeme import WATCHES, ignores
    from workflows.apischeme import WORKFLOW

    return Controller(
        "apischeme",
        APIScheme,
        WORKFLOW,
        watches=WATCHES,
        ignores=ignores,
        settings=APISchemeSettings,
        finalizer=FINALIZER,
        status=report_state,
        check_every=lambda settings: settings.dns_check_interval,
        max_retry_delay=lambda settings: settings.dns_check_interval,
        gauges=[ALL_READY],
        records=[LEDGER, UNCONFIRMED],
        permissions=PERMISSIONS,
        strict=False,
    )


def globalservice() -> Controller:
    from watchers.globalservice import WATCHES, concerns
    from workflows.globalservice import WORKFLOW

    # Some clusters demand this of whoever sets blockOwnerDeletion.
    permissions = [Permission(SERVICE, ["update"], subresource="finalizers")]
    return Controller(
        "globalservice",
        SERVICE,
        WORKFLOW,
        watches=WATCHES,
        concerns=concerns,
        status=None,
        permissions=permissions,
        strict=False,
    )


def resourceimport() -> Controller:
    from activities.resourceimport.claims import LEADER
    from activities.resourceimport.events import reshape
    from activities.resourceimport.settings import ImportSettings
    from perdure.apis.antrea import ResourceImport
    from watchers.resourceimport import WATCHES, concerns, suspends
    from workflows.resourceimport import WORKFLOW

    return Controller(
        "resourceimport",
        ResourceImport,
        WORKFLOW,
        cluster=LEADER,
        clusters={LEADER: lambda settings: settings.leader_kubeconfig},
        watches=WATCHES,
        concerns=concerns,
        suspends=suspends,
        ensure_until_gone=True,
        settings=ImportSettings,
        status=None,
        events=reshape,
        max_retry_delay=5,
        strict=False,
    )


def serviceexport() -> Controller:
    from activities.serviceexport import events
    from activities.serviceexport.gauges import GAUGES
    from activities.serviceexport.names import FINALIZER, HUB
    from activities.serviceexport.outcome import report_outcome
    from activities.serviceexport.settings import ExportSettings
    from perdure.apis.kubeslice import ServiceExport
    from watchers.serviceexport import WATCHES
    from workflows.serviceexport import WORKFLOW

    return Controller(
        "serviceexport",
        ServiceExport,
        WORKFLOW,
        watches=WATCHES,
        settings=ExportSettings,
        clusters={HUB: lambda settings: settings.hub_kubeconfig},
        finalizer=FINALIZER,
        status=report_outcome,
        # What the hub or Istio's webhook refuses now, it may accept later, and no watch would tell.
        refuses=lambda _: False,
        max_retry_delay=5,
        events=events.reshape,
        gauges=GAUGES,
        permissions=[events.PERMISSION],
        strict=False,
    )


def sesame() -> Controller:
    from activities.sesame.ownership import FINALIZER
    from activities.sesame.rbac import granted
    from activities.sesame.settings import SesameSettings
    from activities.sesame.status import write_status
    from perdure.apis.sesame import Sesame
    from watchers.sesame import WATCHES
    from workflows.sesame import WORKFLOW

    return Controller(
        "sesame",
        Sesame,
        WORKFLOW,
        watches=WATCHES,
        settings=SesameSettings,
        finalizer=FINALIZER,
        delete_without_finalizer=True,
        status=write_status,
        refuses=lambda _: False,  # even "invalid" can pass with no event, as when a pinned node port is freed
        permissions=list(granted()),
        strict=False,
        may_escalate=False,
    )


if __name__ == "__main__":
    from perdure.cli import main

    main(["run", *sys.argv[1:]])
