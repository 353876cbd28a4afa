"""Turns the rules that controllers need into a ServiceAccount, its roles and their bindings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from perdure.admin.permissions import Rule
from perdure.apis.builtin import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from perdure.objects.kind import Json, Key, Kind


def manifests(account: Key, rules: Mapping[str, Sequence[Rule]]) -> Iterator[Json]:
    """`rules` is by namespace, and the empty one is the whole cluster."""
    # With the account's namespace in it, two installations cannot overwrite each other's roles.
    name = f"perdure:{account.namespace}:{account.name}"
    subject = {"kind": SERVICE_ACCOUNT.name, "name": account.name, "namespace": account.namespace}
    yield _header(SERVICE_ACCOUNT, account.name, account.namespace)
    for namespace, held in rules.items():
        role, binding = (ROLE, ROLE_BINDING) if namespace else (CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
        yield {**_header(role, name, namespace), "rules": [rule.to_json() for rule in held]}
        reference = {"apiGroup": role.group, "kind": role.name, "name": name}
        yield {**_header(binding, name, namespace), "roleRef": reference, "subjects": [subject]}


def _header(kind: Kind, name: str, namespace: str) -> Json:
    place = {"namespace": namespace} if namespace else {}
    metadata = {"name": name, **place, "labels": {"app.kubernetes.io/name": "perdure"}}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
