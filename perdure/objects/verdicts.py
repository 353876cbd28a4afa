"""Who says what in a standard status.

A *verdict* is how one controller's last pass went, as a condition without a type. Its status is True if every step is
done, False if one was refused, and Unknown while one waits or is retried. A controller that is alone shows its verdict
as the standard conditions, and signs the status. With two or more, each has a condition of its own, and the standard
ones sum those up.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from perdure.objects.fields import condition_in, condition_of, conditions_of, dig, terminating, timestamp
from perdure.objects.kind import Json
from perdure.objects.meta import acceptable
from perdure.objects.names import PREFIX, WORD, is_label

SIGNATURE = "reportedBy"
DONE = {"status": "True", "reason": "Succeeded", "message": "Every step is done."}
UNSEEN = {"status": "Unknown", "reason": "Waiting", "message": "it has not reported yet", "observedGeneration": 0}

_ABNORMAL = {"False": "Stalled", "Unknown": "Reconciling"}
_SUMMED_UP = re.compile(rf"\(controller {WORD}\)")


def with_condition(conditions: Sequence[Json] | None, condition: Json) -> list[Json]:
    """`conditions` with one set. Its `lastTransitionTime` moves only when its status does."""
    conditions = conditions or []
    old = condition_in(conditions, condition["type"])
    since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
    new = {**condition, "lastTransitionTime": since or timestamp()}
    return [new if each is old else each for each in conditions] if old else [*conditions, new]


def named(obj: Json) -> dict[str, Json]:
    """The verdicts that have a condition of their own, by controller."""
    return {name: _verdict(each) for each in conditions_of(obj) if (name := _controller_in(each))}


def known(obj: Json) -> dict[str, Json]:
    """Every verdict whose controller can be told."""
    signer, verdict = dig(obj, "status", SIGNATURE), lone(obj)
    return named(obj) or ({signer: verdict} if is_label(signer) and verdict else {})


def lone(obj: Json) -> Json:
    """The standard conditions, read as the verdict of one controller. Empty if there are none."""
    if not (ready := condition_of(obj, "Ready")):
        return {}
    stalled = condition_of(obj, "Stalled").get("status") == "True"
    return _verdict({**ready, "status": "True" if ready.get("status") == "True" else "False" if stalled else "Unknown"})


def last_of(obj: Json, controller: str) -> Json:
    """A controller's verdict, or empty. One that nobody has signed is taken for its own."""
    verdicts = known(obj)
    return verdicts.get(controller, {}) if verdicts else lone(obj)


def unsigned_step(obj: Json) -> str:
    """The step that holds up Ready, if a lone controller has written that and left no name."""
    message = str(condition_of(obj, "Ready").get("message"))
    ours = any(condition_of(obj, name).get("message") == message for name in _ABNORMAL.values())
    if dig(obj, "status", SIGNATURE) or not ours or _SUMMED_UP.search(message):
        return ""
    step = message.partition(": ")[0]
    return step if is_label(step) else ""


def calls_on(controller: str, old: Json, new: Json) -> bool:
    """Whether another controller has just begun to wait for this one's report, or has had its condition removed."""
    before, after = named(old), named(new)
    if controller not in after:
        return bool(after.keys() - before.keys())
    if controller not in before:
        return bool(after[controller]["message"] == UNSEEN["message"])
    return bool(before.keys() - after.keys())


def with_named(conditions: Sequence[Json], controller: str, verdict: Json) -> list[Json]:
    return with_condition(conditions, acceptable({"type": PREFIX + controller, **verdict}))


def status_for(obj: Json, verdicts: Mapping[str, Json]) -> Json:
    """The fields of the status that show these verdicts, and no others."""
    shared = verdicts if len(verdicts) > 1 else {}
    conditions = [each for each in conditions_of(obj) if _controller_in(each) in ("", *shared)]
    if not verdicts:
        return {"conditions": conditions, SIGNATURE: None}
    whole = _sum(verdicts, obj["metadata"].get("generation")) if shared else next(iter(verdicts.values()))
    conditions = _with_standard(conditions, whole)
    for controller, verdict in shared.items():
        conditions = with_named(conditions, controller, verdict)
    seen = [each["observedGeneration"] for each in verdicts.values() if each.get("observedGeneration") is not None]
    signer = None if shared else next(iter(verdicts))
    return {"conditions": conditions, "observedGeneration": min(seen, default=None), SIGNATURE: signer}


def status_without(obj: Json, controller: str) -> Json:
    """What to set so that nothing waits for a controller any longer. Empty if nothing does, or will."""
    verdicts = known(obj)
    if verdicts.pop(controller, None) is None or (terminating(obj) and not named(obj)):
        return {}
    return status_for(obj, verdicts)


def _controller_in(condition: Json) -> str:
    prefix, _, name = str(condition.get("type")).partition(PREFIX)
    return name if not prefix and is_label(name) else ""


def _verdict(condition: Json) -> Json:
    status, seen = condition.get("status"), condition.get("observedGeneration")
    return {
        "status": status if status in ("True", "False") else "Unknown",
        "reason": condition.get("reason"),
        "message": str(condition.get("message") or ""),
        "observedGeneration": seen if isinstance(seen, int) else None,
    }


def _sum(verdicts: Mapping[str, Json], generation: int | None) -> Json:
    """A refusal comes first, since it needs a person. Every controller works out the same, or they would fight."""
    behind = sorted(name for name, each in verdicts.items() if each.get("observedGeneration") not in (None, generation))
    troubled = [name for name, each in verdicts.items() if name not in behind and each["status"] != "True"]
    troubled.sort(key=lambda name: (verdicts[name]["status"] != "False", name))
    parts = [f"{verdicts[name]['message']} (controller {name})" for name in troubled]
    parts += [f"no report on this generation yet (controller {name})" for name in behind]
    first = verdicts[troubled[0]] if troubled else UNSEEN if behind else DONE
    return {**first, "message": "; ".join(parts) or DONE["message"], "observedGeneration": generation}


def _with_standard(conditions: Sequence[Json], verdict: Json) -> list[Json]:
    abnormal, said = _ABNORMAL.get(verdict["status"]), acceptable(verdict)
    stale = [name for name in _ABNORMAL.values() if name != abnormal]
    conditions = [each for each in conditions if each.get("type") not in stale]
    conditions = with_condition(conditions, {**said, "type": "Ready", "status": str(not abnormal)})
    return with_condition(conditions, {**said, "type": abnormal, "status": "True"}) if abnormal else conditions


def unreported(obj: Json) -> Json:
    """The object without what a report writes into its status."""
    status = obj.get("status")
    rest = status and {
        name: status[name] for name in status if name not in ("conditions", "observedGeneration", SIGNATURE)
    }
    return {**obj, "status": rest or None}
