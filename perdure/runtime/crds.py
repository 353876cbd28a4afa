"""The CRDs that controllers need: generated from their models or, for the lab only, stand-ins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from perdure.base.errors import UsageError
from perdure.objects.crd import stand_in
from perdure.objects.kind import LOCAL, Json, Kind
from perdure.objects.resource import Resource
from perdure.sdk.controller import Controller


def generated(controllers: Iterable[Controller]) -> dict[Kind, Json]:
    """A CRD for each kind that a controller watches and that has a model. A key names the kind's cluster too."""
    controllers = list(controllers)
    # Of two models of one kind, the one that a controller names as its resource counts.
    models = {model.KIND: model for model in (*_models(Resource), *(each.model for each in controllers if each.model))}
    watched = (kind for controller in controllers for kind in controller.watched)
    try:
        return {kind: model.crd() for kind in watched if (model := models.get(kind.on(LOCAL)))}
    except TypeError as error:
        raise UsageError(str(error)) from None


def stand_ins(controllers: Iterable[Controller]) -> dict[Kind, Json]:
    """CRDs that check nothing, for the kinds without a model. Install only those that a cluster does not serve."""
    from perdure.apis import antrea, istio, kubeslice, openshift

    bundled = (
        *antrea.STAND_INS,
        *istio.STAND_INS,
        *kubeslice.STAND_INS,
        *kubeslice.HUB_STAND_INS,
        *openshift.STAND_INS,
    )
    known = {crd["metadata"]["name"]: crd for crd in bundled}
    found: dict[Kind, Json] = {}
    for controller in controllers:
        # A permission may only be there to be handed on, as in a Role that the controller creates.
        read = [each.kind for each in controller.permissions if each.kind.resource in known]
        modelled = generated([controller])
        for kind in (*controller.watched, *read):
            if "." in kind.group and kind not in modelled:
                found[kind] = known.get(kind.resource) or stand_in(kind)
    return found


def _models(base: type[Resource]) -> Iterator[type[Resource]]:
    for model in base.__subclasses__():
        yield model
        yield from _models(model)
