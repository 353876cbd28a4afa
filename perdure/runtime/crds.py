"""The CRDs that controllers need: generated from their models."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from perdure.base.errors import UsageError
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


def _models(base: type[Resource]) -> Iterator[type[Resource]]:
    for model in base.__subclasses__():
        yield model
        yield from _models(model)
