"""`perdure rbac`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from pydantic import Field, create_model

from perdure.admin import granting, roles
from perdure.admin.permissions import rules
from perdure.base.errors import Unconfigured, UsageError
from perdure.cli.common import Format, emit, note
from perdure.cli.options import Given, command
from perdure.objects.kind import LOCAL, Key
from perdure.objects.names import is_label, is_subdomain
from perdure.sdk.controller import Controller
from perdure.sdk.settings import Settings, flag, variable

_DEFAULT = "perdure"


class RbacSettings(Settings):
    leader_elect: bool = False
    """Also allow the Lease."""
    leader_elect_namespace: str = ""
    """Where the Lease is kept. Default: the ServiceAccount's namespace."""


@command(RbacSettings, controllers="settings")
def rbac(
    given: Given,
    cluster: Annotated[str, typer.Option(help="Whose roles to print: local, or another such as hub.")] = LOCAL,
    name: Annotated[str, typer.Option(help="The ServiceAccount's name.")] = _DEFAULT,
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            help="The ServiceAccount's namespace. Default: perdure, or in another cluster the one that is used there.",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Print a ServiceAccount with the least access that the controllers need. It contacts no server."""
    given.require_chosen()
    others = sorted({each for controller in given.chosen for each in controller.clusters})
    if cluster not in (LOCAL, *others):
        raise UsageError(f"--cluster: these controllers use no {cluster!r}: choose from {', '.join([LOCAL, *others])}")

    settings = given.settings(RbacSettings)
    lease = (settings.leader_elect_namespace or namespace or _DEFAULT) if settings.leader_elect else ""
    configured = {controller: _partial(given, controller) for controller in given.chosen}
    needed = {at.namespace: held for at, held in rules(configured, lease_namespace=lease, cluster=cluster).items()}
    if not namespace:
        namespace = _DEFAULT if cluster == LOCAL else next(filter(None, needed), _DEFAULT)
    _check(name, [namespace, *filter(None, needed)])

    for manifest in roles.manifests(Key(namespace, name), needed):
        emit(manifest, Format.YAML, stream=True)
    for controller in given.chosen:
        for line in granting.described(controller, cluster):
            note(f"Note: {controller.name} {line}.")
    for other in others if cluster == LOCAL else ():
        note(f"The {other} cluster needs roles too: add --cluster {other} to print those.")


def _partial(given: Given, controller: Controller) -> Settings:
    """Most required flags have no bearing on roles, so one is missed only when it is read."""
    try:
        return given.settings(controller.settings, controller.name)
    except Unconfigured as error:
        complete = error
    optional: dict[str, Any] = {
        name: (field.rebuild_annotation(), Field(None, validate_default=False))
        for name, field in controller.settings.model_fields.items()
        if field.is_required()
    }

    def missed(settings: Settings, name: str) -> object:
        if name in optional:
            raise UsageError(f"the roles of {controller.name} depend on {flag(name)} (or {variable(name)}): give it")
        return controller.settings.__getattr__(settings, name)  # type: ignore[attr-defined]

    base = type(controller.settings.__name__, (controller.settings,), {"__getattr__": missed, "__module__": __name__})
    try:
        settings: Settings = given.settings(create_model(base.__name__, __base__=base, **optional), controller.name)
    except (TypeError, AttributeError):  # a validator that needs them all
        raise complete from None
    for name in optional.keys() - settings.model_fields_set:
        del vars(settings)[name]
    return settings


def _check(name: str, namespaces: Sequence[str]) -> None:
    if not is_subdomain(name):
        raise UsageError(f"--name: {name!r} cannot name a ServiceAccount: use lower-case letters, digits and hyphens")
    for namespace in namespaces:
        if not is_label(namespace):
            raise UsageError(f"{namespace!r} cannot name a namespace: use lower-case letters, digits and hyphens")
