"""Stores payloads as plain JSON, without their defaults."""

from __future__ import annotations

from typing import Any

import orjson
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultFailureConverter,
    DefaultPayloadConverter,
    EncodingPayloadConverter,
    PayloadConverter,
)
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        is_model = isinstance(value, BaseModel)
        data = value.model_dump_json(exclude_defaults=True).encode() if is_model else orjson.dumps(value)
        return Payload(metadata={"encoding": b"json/plain"}, data=data)

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if isinstance(type_hint, type) and issubclass(type_hint, BaseModel):
            return type_hint.model_validate_json(payload.data)
        return orjson.loads(payload.data)


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        usual = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_Json() if each.encoding == "json/plain" else each for each in usual))


class _Failures(DefaultFailureConverter):
    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        super().to_failure(exception, payload_converter, failure)
        # A step's failure is raised by the engine, whose stack would only distract from the message in the UI.
        if isinstance(exception, ApplicationError) and exception.category == ApplicationErrorCategory.BENIGN:
            failure.stack_trace = ""


CONVERTER = DataConverter(payload_converter_class=_Payloads, failure_converter_class=_Failures)
