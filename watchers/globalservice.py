"""Services, their sources and every EndpointSlice, since a foreign one may hold a mirror's name."""

from __future__ import annotations

from collections.abc import Iterator

from activities.globalservice.rules import (
    GLOBAL,
    MIRRORS,
    SERVICE_NAME,
    SOURCES,
    is_global,
    is_ours,
    served_by,
)
from perdure import Json, Key, View, Watch, annotations_of, labels_of
from perdure.apis.builtin import ENDPOINT_SLICE, SERVICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE


def concerns(view: View, service: Json) -> bool:
    return is_global(service) or bool(view.find(MIRRORS, Key.of(service)))


def _slice_wakes(view: View, endpoint_slice: Json) -> Iterator[Key]:
    key = Key.of(endpoint_slice)
    if is_ours(endpoint_slice) and (service := labels_of(endpoint_slice).get(SERVICE_NAME)):
        yield Key(key.namespace, service)
    if source := view.get(REMOTE_ENDPOINT_SLICE, key.name):
        yield from (service for service in served_by(source) if service.namespace == key.namespace)


def _trim_service(service: Json) -> Json:
    return {
        "metadata": {"annotations": {key: value for key, value in annotations_of(service).items() if key == GLOBAL}}
    }


def _trim_source(source: Json) -> Json:
    return {"metadata": source["metadata"], "spec": source.get("spec")}


def _trim_slice(endpoint_slice: Json) -> Json:
    return endpoint_slice if is_ours(endpoint_slice) else {}


WATCHES = (
    Watch(SERVICE, trim=_trim_service),
    Watch(REMOTE_ENDPOINT_SLICE, wakes=lambda _, source: served_by(source), indexes=[SOURCES], trim=_trim_source),
    Watch(ENDPOINT_SLICE, wakes=_slice_wakes, indexes=[MIRRORS], trim=_trim_slice, writes=True),
)
