"""Label selectors, and the indexes that lead from an export to its pods and back without a scan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from perdure import Index, Json, dig, labels_of, terminating
from perdure.apis.builtin import POD
from perdure.apis.kubeslice import SERVICE_EXPORT, Requirement, Selector

Term = tuple[str, ...]
"""A namespace, alone or with one label's key and value."""

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def mistakes(selector: Selector) -> Iterator[str]:
    for number, each in enumerate(selector.match_expressions or ()):
        where = f"spec.selector.matchExpressions[{number}]"
        if each.operator not in _TAKES_VALUES:
            yield f"{where} has the operator {each.operator!r}: use In, NotIn, Exists or DoesNotExist"
        elif _TAKES_VALUES[each.operator] != bool(each.values):
            yield f"{where}: {each.operator} {'takes no' if each.values else 'needs'} values"


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    equal = (selector.match_labels or {}).items() <= labels.items()
    return equal and all(_meets(each, labels) for each in selector.match_expressions or ())


def _meets(requirement: Requirement, labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement.key)
    found = value in requirement.values if requirement.values else value is not None
    return found == (requirement.operator in ("In", "Exists"))


def serving(pod: Json) -> bool:
    return dig(pod, "status", "phase") == "Running" and not terminating(pod)


def terms_of(pod: Json) -> list[Term]:
    """What a pod is filed under. One that is not serving is nobody's endpoint, and is not filed."""
    namespace = pod["metadata"]["namespace"]
    return [(namespace,), *((namespace, *label) for label in labels_of(pod).items())] if serving(pod) else []


def searches(namespace: str, selector: Selector) -> list[list[Term]]:
    """Each pod that the selector matches has all the terms of exactly one of these. Other pods may have them too."""
    required: list[Term] = [(namespace, *label) for label in (selector.match_labels or {}).items()]
    for each in selector.match_expressions or ():
        if each.operator == "In":
            return [[(namespace, each.key, value), *required] for value in dict.fromkeys(each.values or ())]
    return [required or [(namespace,)]]


def selector_of(export: Json) -> Selector:
    return Selector.model_validate(dig(export, "spec", "selector") or {})


PODS = Index(POD, terms_of)
EXPORTS_BY_TERM = Index(
    SERVICE_EXPORT,
    lambda export: [terms[0] for terms in searches(export["metadata"]["namespace"], selector_of(export))],
)
