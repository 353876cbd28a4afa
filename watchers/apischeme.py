"""APISchemes and the API server's Services, matched by name: a Service that lost its labels still matters."""

from __future__ import annotations

from activities.apischeme.late import carries_notes
from activities.apischeme.ledger import NAMED, names_of
from activities.apischeme.rules import SERVICE_NAMESPACE, is_paused
from activities.apischeme.settings import APISchemeSettings
from perdure import Json, Key, View, Watch, terminating
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import API_SCHEME


def ignores(view: View[APISchemeSettings], scheme: Json) -> bool:
    # Not even a deletion is served elsewhere: whoever writes a ledger chooses which records are deleted.
    return not view.settings.serves(Key.of(scheme).namespace) or (is_paused(scheme) and not terminating(scheme))


def _users(view: View, service: Json) -> list[Key]:
    sweep = [Key.of(service)._replace(kind=SERVICE.name)] if carries_notes(service) else []
    return [*(Key.of(each) for each in view.find(NAMED, Key.of(service).name)), *sweep]


def _rivals(view: View, scheme: Json) -> set[Key]:
    return {Key.of(each) for name in names_of(scheme) for each in view.find(NAMED, name)} - {Key.of(scheme)}


WATCHES = (
    # Every namespace, served or not, since any APIScheme can hold a name.
    Watch(API_SCHEME, wakes=_rivals, indexes=[NAMED]),
    Watch(SERVICE, wakes=_users, namespace=SERVICE_NAMESPACE, writes=True),
)
