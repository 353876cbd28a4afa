"""What a delete step can read of an object that does not fit its model."""

import pytest
from pydantic import Field, field_validator, model_validator

from perdure import Model, Resource
from perdure.objects.salvage import salvage


class Place(Model, frozen=True):
    zone: int
    host_name: str = "default"


class BucketSpec(Model):
    bucket_name: str
    size: int = Field(1, gt=0)
    place: Place | None = None
    low: int = 0
    high: int = 0
    label: str = ""

    @field_validator("bucket_name")
    @classmethod
    def _lower(cls, name):
        return name.lower()

    @model_validator(mode="after")
    def _labelled(self):
        self.label = self.label or self.bucket_name
        return self

    @model_validator(mode="after")
    def _ordered(self):
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


class Bucket(Resource, group="salvage.perdure.io"):
    spec: BucketSpec


class Unfit(Exception):
    pass


def read(**fields):
    return salvage(Bucket, {"metadata": {"name": "it"}, **fields}, Unfit())


def test_the_fields_that_fit_are_read_through_their_validators_and_the_others_raise():
    bucket = read(spec={"bucketName": "LOGS", "size": 0, "place": {"hostName": "a"}})
    assert isinstance(bucket, Bucket) and bucket.KIND == Bucket.KIND
    spec = bucket.spec
    assert (bucket.metadata.name, spec.bucket_name, spec.label, spec.place.host_name) == ("it", "logs", "logs", "a")
    for unreadable in (lambda: spec.size, lambda: spec.place.zone, spec.to_json, bucket.to_json, lambda: dict(spec)):
        with pytest.raises(Unfit):
            unreadable()


def test_a_rule_over_several_fields_hides_none_of_them():
    spec = read(spec={"bucketName": "logs", "low": 2, "high": 1}).spec
    assert (spec.low, spec.high, spec.label) == (2, 1, "logs")


@pytest.mark.parametrize("fields", [{}, {"spec": "text"}, {"spec": None}, {"spec": {"bucketName": 5}}])
def test_what_is_missing_or_of_another_type_is_never_given_a_default(fields):
    bucket = read(**fields)
    assert bucket.metadata.name == "it"
    with pytest.raises(Unfit):
        bucket.spec.bucket_name  # noqa: B018
