"""Inputs come back from a record as they were, whatever the spec has become."""

from datetime import date
from enum import StrEnum

import pytest

from perdure import Controller, Model, Refused, Resource, Run, Workflow, procedure
from perdure.objects.runs import Record, record_key
from tests.support import manifest


class Mode(StrEnum):
    FAST = "fast"


class Tls(Model):
    secret_name: str


class VaultSpec(Model):
    tls: Tls | None = None
    users: list[Tls] = []  # noqa: RUF012
    mode: Mode | None = None
    since: date | None = None
    notes: dict[str, str] = {}  # noqa: RUF012


class Vault(Resource, group="inputs.perdure.io"):
    spec: VaultSpec


FULL = {"tls": {"secretName": "a"}, "users": [{"secretName": "b"}], "mode": "fast", "since": "2030-01-02"}


async def body(run):
    pass


def vault(spec, settled=None):
    record = Record(procedure="body", uid="u", object="n/it", seen=0, settled=settled).text()
    metadata = {"uid": "u", "annotations": {record_key("vault", "body"): record}}
    return Vault.model_validate(manifest(Vault.KIND, "it", "n", metadata, spec=spec))


@pytest.mark.parametrize(
    "inputs",
    [
        lambda it: it.spec,
        lambda it: it.spec.tls,
        lambda it: it.spec.users,
        lambda it: (it.spec.mode, it.spec.since),
        lambda it: {"tls": it.spec.tls, "names": {each.secret_name for each in it.spec.users}},
        lambda it: {it.spec.mode: len(it.spec.users)},
        lambda it: it.spec.notes,
    ],
)
def test_inputs_of_a_lambda_keep_their_types(inputs):
    rekey = procedure(inputs=inputs)(body)
    Controller("vault", Vault, Workflow("Vault", procedures=[rekey]))
    before = inputs(vault(FULL | {"notes": {"$class": "set"}}))
    assert repr(rekey.inputs_for(vault({}, rekey._dump(before)))) == repr(before)


def test_a_release_may_name_the_type_later():
    async def typed(run: Run[Vault, list[Tls]]):
        pass

    settled = procedure(inputs=lambda it: it.spec.users)(body)._dump(vault(FULL).spec.users)
    named = procedure(inputs=lambda it: it.spec.users, name="body")(typed)
    assert named.inputs_for(vault({}, settled)) == [Tls(secret_name="b")]


def test_a_record_can_name_no_other_class_and_a_misfit_is_refused():
    rekey = procedure(inputs=lambda it: it.spec.tls)(body)
    assert rekey.inputs_for(vault({}, {"$class": "Popen", "value": ["x"]})) == ["x"]
    with pytest.raises(Refused, match="do not fit"):
        rekey.inputs_for(vault({}, {"$class": "Tls", "value": {}}))
