"""An object's records have two copies, its annotations and one in its workflow. The higher revision counts."""

from __future__ import annotations

import re

from perdure.durable.messages import Records
from perdure.objects.fields import annotations_of, finalizers_of, terminating, version_of
from perdure.objects.kind import Json
from perdure.objects.names import EDITED
from perdure.sdk.controller import Controller
from perdure.sdk.records import is_record, is_steps, revision_key, texts_on
from perdure.sdk.undoing import declared_keys


def records_on(controller: Controller, obj: Json) -> Records | None:
    """A revision that was stamped on another object, of which this is a copy, counts as none."""
    uid, texts = obj["metadata"]["uid"], texts_on(controller, obj)
    number, _, stamped = annotations_of(obj).get(revision_key(controller), "").partition("/")
    revision = int(number) if stamped == uid and re.fullmatch(r"[0-9]{1,18}", number) else 0
    return Records(uid=uid, revision=revision, texts=texts) if texts or revision else None


def true_records(controller: Controller, obj: Json, kept: Records | None) -> Records | None:
    """What the object should have, given the workflow's copy."""
    found = records_on(controller, obj)
    if kept is None or kept.uid != obj["metadata"]["uid"] or (found and found.revision > kept.revision):
        return found
    texts = found.texts if found else {}
    if _edited(controller, obj):
        return kept.model_copy(update={"texts": texts})
    if found and found.revision == kept.revision and (removed := kept.texts.keys() - texts.keys()):
        # Someone has removed just that annotation. If no step knows it, the object's condition asked them to.
        strays = {key for key in removed if is_steps(controller, key)} - declared_keys(controller)
        return kept.model_copy(update={"texts": {key: text for key, text in kept.texts.items() if key not in strays}})
    return kept


def out_of_order(controller: Controller, obj: Json, true: Records | None) -> bool:
    """Whether the object's records must be put back, or have no revision yet."""
    found = records_on(controller, obj)
    texts = found.texts if found else {}
    return texts != (true.texts if true else {}) or bool(found and not found.revision) or _edited(controller, obj)


def tampered(controller: Controller, old: Json, new: Json) -> bool:
    """Whether this change of an object has lost or rewound records."""
    if annotations_of(old) == annotations_of(new):
        return False
    return out_of_order(controller, new, true_records(controller, new, records_on(controller, old)))


def stamped(controller: Controller, obj: Json, kept: Records | None, patch: Json) -> Json:
    """A patch that changes a record also carries all the others, and the next revision."""
    changes = patch.get("metadata", {}).get("annotations") or {}
    if not any(key == revision_key(controller) or is_record(controller, key) for key in changes):
        return patch
    annotations = _annotations(controller, obj, true_records(controller, obj, kept))
    annotations |= {key: text for key, text in changes.items() if key != revision_key(controller)}
    return {**patch, "metadata": {**patch["metadata"], "annotations": annotations}}


def restoration(controller: Controller, obj: Json, true: Records | None, *, held: bool = False) -> Json:
    """The fields that put the records back, and the finalizer of an object that has records or was `held`."""
    meta: Json = {"annotations": _annotations(controller, obj, true)} if out_of_order(controller, obj, true) else {}
    # What drops the records as a rule drops the finalizer too, and a deletion may follow at once.
    owed = (held or (meta and true and true.texts)) and not terminating(obj)
    if owed and controller.finalizer not in (None, *finalizers_of(obj)):
        meta["finalizers"] = [*finalizers_of(obj), controller.finalizer]
    return {"metadata": meta} if meta else {}


def _annotations(controller: Controller, obj: Json, true: Records | None) -> dict[str, str | None]:
    # The resource version keeps it rising even if both copies were lost, so that no saved copy can seem newer.
    revision = max(true.revision + 1 if true else 1, version_of(obj))
    stamp = {revision_key(controller): f"{revision}/{obj['metadata']['uid']}"}
    return {**dict.fromkeys(texts_on(controller, obj)), **(true.texts if true else {}), **stamp}


def _edited(controller: Controller, obj: Json) -> bool:
    return annotations_of(obj).get(revision_key(controller)) == EDITED
