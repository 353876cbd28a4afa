"""Conversion as a pure function, the test kit's check of it, and the types that Kubernetes writes as text."""

import random
from decimal import Decimal

import pytest
from pydantic import SecretStr, field_validator

from perdure import Controller, Duration, Model, Quantity, Resource, Scale, Status, Version, Workflow
from perdure.base.errors import UsageError
from perdure.objects.conversion import Inconvertible, convert, why_unconverted
from perdure.objects.rebase import rebased
from perdure.runtime.crds import generated
from perdure.testing import check_versions
from tests.resources import engines

OLD, NEW = "a.example/v1beta1", "a.example/v1"


class OldSpec(Model):
    seconds: int = 0
    first: str | None = None
    token: SecretStr | None = None


class OldStatus(Status):
    up: bool = False


class Spec(Model):
    pause: Duration = 0
    names: list[str] = []  # noqa: RUF012
    token: SecretStr | None = None


class NewStatus(Status):
    phase: str = ""


class Before(Resource, group="a.example", kind="Thing", version="v1beta1"):
    spec: OldSpec
    status: OldStatus


def to_new(old):
    return Spec(pause=abs(old.seconds), names=[old.first] * (old.first is not None), token=old.token)


def to_old(new):
    return OldSpec(seconds=int(new.pause), first=next(iter(new.names), None), token=new.token)


def thing(up=to_new, down=to_old, version="v1", **options):
    class Thing(Resource, group="a.example", version=version, older=[Version(Before, up, down, **options)]):
        spec: Spec
        status: NewStatus

    return Thing


def obj(version, **content):
    return {"apiVersion": version, "kind": "Thing", "metadata": {"name": "it"}, **content}


def test_an_edit_counts_and_the_rest_comes_back():
    new = obj(NEW, spec={"pause": "90.5s", "names": ["a", "b"], "token": "hush", "ofALaterRelease": 1})
    old = convert(thing(), new, OLD)
    assert old["spec"] == {"seconds": 90, "first": "a", "token": "hush"} and convert(thing(), old, NEW) == new

    def edited(**spec):
        return convert(thing(), {**old, "spec": {**old["spec"], **spec}}, NEW)["spec"]

    assert edited(first="c") == {**new["spec"], "names": ["c", "b"]}
    assert edited(seconds=120) == {**new["spec"], "pause": "2m"}
    assert edited(first=None) == {**new["spec"], "names": []}  # with b left, the edit would not show


def test_status_functions_leave_the_conditions_to_perdure():
    model = thing(
        status_up=lambda old: NewStatus(phase="Up" * old.up), status_down=lambda new: OldStatus(up=bool(new.phase))
    )
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "A",
        "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    }
    new = convert(model, obj(OLD, spec={}, status={"up": True, "conditions": [ready], "observedGeneration": 3}), NEW)
    assert new["status"] == {"phase": "Up", "conditions": [ready], "observedGeneration": 3}


def test_what_cannot_be_converted_is_kept_whole_and_a_spoilt_annotation_is_ignored():
    old = obj(OLD, spec={"seconds": "many"})
    new = convert(thing(), old, NEW)
    assert new["spec"] == {} and convert(thing(), new, OLD) == old
    for text in ("{", "[]", '{"got": 1, "had": {}}'):
        spoilt = {**obj(OLD, spec={"seconds": 1}), "metadata": {"annotations": {"perdure.io/kept.v1": text}}}
        assert convert(thing(), spoilt, NEW)["spec"]["pause"] == "1s"
    with pytest.raises(Inconvertible, match="Spec is returned in place of OldSpec"):
        convert(thing(down=lambda new: new), obj(NEW, spec={}), OLD)
    with pytest.raises(Inconvertible, match=r"does not know a\.example/v2"):
        convert(thing(), old, "a.example/v2")


def test_a_status_that_is_written_to_an_unconverted_object_is_kept():
    old = obj(OLD, spec={"seconds": "many"}, status={"up": True, "observedGeneration": 1})
    new = convert(thing(), old, NEW)
    assert convert(thing(), new, OLD) == old
    stored = convert(thing(), {**new, "status": {"observedGeneration": 2, "phase": ""}}, OLD)
    assert stored == {**old, "status": {"up": True, "observedGeneration": 2}}


def test_an_unconverted_spec_outlives_a_release_that_changes_a_default():
    class LaterSpec(Spec):
        pause: Duration = 5
        added: int = 1

    class Thing(Resource, group="a.example", older=[Version(Before, to_new, to_old)]):
        spec: LaterSpec

    old = obj(OLD, spec={"seconds": "many"})
    as_served = {**convert(thing(), old, NEW), "spec": {"pause": "0s", "names": [], "added": 1}}
    assert convert(Thing, as_served, OLD) == old


def test_items_without_keys_keep_what_is_theirs_when_they_move():
    before, onto = [{"a": 1, "b": 1}, {"a": 2, "b": 2}], [{"a": 1, "b": 1, "c": 1}, {"a": 2, "b": 2, "c": 2}]
    assert rebased(before, [{"a": 2, "b": 9}], onto, {}) == [{"a": 2, "b": 9, "c": 2}]
    assert rebased(before, [{"a": 0}, *reversed(before)], onto, {}) == [{"a": 0}, *reversed(onto)]
    assert rebased(before, [before[1], {"a": 3, "b": 3}], onto, {}) == [onto[1], {"a": 3, "b": 3}]


def test_the_kit_finds_functions_that_fail_or_do_not_undo_each_other():
    def positive(it):
        return getattr(it.spec, "seconds", 0) >= 0

    check_versions(thing(), where=positive)
    check_versions(thing(), dropped=["spec.seconds"])
    with pytest.raises(AssertionError, match=r"spec\.seconds changed from -1 to 1"):
        check_versions(thing())
    with pytest.raises(AssertionError, match=r"IndexError.*test_conversion\.py"):
        check_versions(thing(down=lambda new: OldSpec(first=new.names[0])), dropped=["spec"])


def test_versions_that_cannot_work_are_refused():
    with pytest.raises(TypeError, match="v2alpha1 must rank before"):
        thing(version="v2alpha1")
    with pytest.raises(TypeError, match="must have kind='Other'"):

        class Other(Resource, group="a.example", older=[Version(Before, to_new, to_old)]):
            spec: Spec

    class Scaled(Resource, group="a.example", kind="Thing", scale=Scale(".spec.pause", ".status.replicas")):
        spec: Spec

    with pytest.raises(TypeError, match="must be of the type integer"):
        Scaled.crd()

    def controllers(*models):
        return [Controller(f"c{it}", each, Workflow("It", ensure=[engines.plate])) for it, each in enumerate(models)]

    with pytest.raises(UsageError, match=r"two versions of things\.a\.example"):
        generated(controllers(Before, Scaled))
    assert list(generated(controllers(Before, thing())).values()) == [thing().crd()]


def test_amounts_are_written_as_kubernetes_does():
    class Amounts(Model):
        pause: Duration = "90s"
        price: Decimal
        size: Quantity

    found = Amounts(price="1.10", size="500Mi")
    assert (found.pause, found.size.value) == (90, 500 * 2**20)
    assert found.to_json() == {"pause": "1m30s", "price": "1.10", "size": "500Mi"}
    assert Quantity("900Mi") < Quantity("1Gi") <= "1024Mi" and Quantity("250m") < 1 < Quantity("1e3")


def test_a_spec_that_is_written_over_an_unconverted_one_counts():
    shown = convert(thing(), obj(NEW, spec={"pause": "soon"}), OLD)
    assert convert(thing(), {**shown, "spec": {"seconds": 3, "first": "a"}}, NEW)["spec"]["pause"] == "3s"


def test_a_validator_that_breaks_fails_no_list():
    class Brittle(OldSpec):
        @field_validator("seconds")
        @classmethod
        def _breaks(cls, value):
            raise IndexError(value)

    class Old(Resource, group="a.example", kind="Thing", version="v1beta1"):
        spec: Brittle

    class Thing(Resource, group="a.example", older=[Version(Old, to_new, to_old)]):
        spec: Spec

    assert "IndexError" in why_unconverted(convert(Thing, obj(OLD, spec={"seconds": 1}), NEW))


def test_much_is_kept_and_too_much_is_refused():
    large = obj(NEW, spec={"pause": "0s", "names": [f"name-{number}" for number in range(30_000)]})
    assert convert(thing(), convert(thing(), large, OLD), NEW) == large
    noise = random.Random(1).randbytes(300_000).hex()
    with pytest.raises(Inconvertible, match="does not fit into its annotations"):
        convert(thing(), obj(NEW, spec={"names": ["a", noise]}), OLD)
