"""Binds each controller's workflow, steps and watches. `python worker.py` is `perdure run`.

Each function imports its own parts, so that a process loads only the controllers that it runs.
"""

import sys

from perdure import Controller, Permission
from perdure.apis.builtin import SERVICE


def globalservice() -> Controller:
    from watchers.globalservice import WATCHES, concerns
    from workflows.globalservice import WORKFLOW

    # Some clusters demand this of whoever sets blockOwnerDeletion.
    permissions = [Permission(SERVICE, ["update"], subresource="finalizers")]
    return Controller(
        "globalservice", SERVICE, WORKFLOW, watches=WATCHES, concerns=concerns, status=None, permissions=permissions
    )


if __name__ == "__main__":
    from perdure.cli import main

    main(["run", *sys.argv[1:]])
