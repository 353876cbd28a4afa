"""What a controller needs in order to write roles and bindings.

The API server lets an account grant only the rights that it holds, unless it may `bind` the role that a binding refers
to, or `escalate` the role that it writes. Which roles those are shows only in the manifests, when the steps run.
"""

from __future__ import annotations

from collections.abc import Iterator

from perdure.apis.builtin import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING
from perdure.objects.kind import LOCAL
from perdure.sdk.controller import Controller, Permission

_REFERS_TO = {ROLE_BINDING: (CLUSTER_ROLE, ROLE), CLUSTER_ROLE_BINDING: (CLUSTER_ROLE,)}


def implied(controller: Controller) -> Iterator[Permission]:
    """The wide grants, without those that a declared `Permission` replaces."""
    declared = {(each.kind, verb) for each in controller.permissions for verb in each.verbs}
    written = [(kind, each) for kind, watches in controller.selections.items() for each in watches if each.writes]
    for kind, watch in written if controller.may_escalate else ():
        if kind.on(LOCAL) in (ROLE, CLUSTER_ROLE) and (kind, "escalate") not in declared:
            yield Permission(kind, ["escalate"], namespace=watch.namespace)
        narrowed = any((role.on(kind.cluster), "bind") in declared for role in (ROLE, CLUSTER_ROLE))
        for role in (each.on(kind.cluster) for each in _REFERS_TO.get(kind.on(LOCAL), ())):
            # An author who has named the roles means no others, except those that the controller makes.
            if not narrowed or ((role, "bind") not in declared and role in dict(written)):
                yield Permission(role, ["bind"], namespace=watch.namespace if kind.namespaced else "")


def holds_in_namespace(need: Permission) -> bool:
    """`bind` is asked for in the binding's namespace, also of a ClusterRole."""
    return need.kind.namespaced or set(need.verbs) == {"bind"}


def described(controller: Controller, cluster: str) -> list[str]:
    """What it may grant, and how to narrow that."""
    wide, lines = list(implied(controller)), []
    for need in (each for each in (*controller.permissions, *wide) if each.kind.cluster == cluster):
        name = need.kind.name
        if "bind" in need.verbs and need.names:
            lines.append(f"may bind the {name} {', '.join(need.names)}")
        elif "bind" in need.verbs:
            worst = ", even cluster-admin" if name == CLUSTER_ROLE.name else ""
            constant = "CLUSTER_ROLE" if worst else "ROLE"
            lines.append(
                f'may bind any {name}{worst}; to narrow that, declare Permission({constant}, ["bind"], names=[...])'
            )
        if "escalate" in need.verbs and need.names:
            lines.append(
                f"may escalate the {name} {', '.join(need.names)}, which counts for a change and not a creation"
            )
        elif "escalate" in need.verbs:
            way = "; to do without, declare the rights that it grants, and may_escalate=False" if need in wide else ""
            lines.append(f"may escalate, and so write any right into a {name}{way}")
    return list(dict.fromkeys(lines))
