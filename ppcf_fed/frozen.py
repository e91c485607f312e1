"""Immutable, validated records, and their form on the wire and on disk: JSON and safetensors."""

from typing import Annotated, Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        validate_by_name=True,
        defer_build=True,
    )


def added(default: Any, **options: Any) -> Any:
    """A field that older records lack. It is not written at its default, so they keep their digests."""
    return Field(default, exclude_if=lambda value: value == default, **options)


def _set_aside(array: NDArray[Any], info: SerializationInfo[dict[str, NDArray[Any]]]) -> str:
    name = str(len(info.context))
    info.context[name] = np.ascontiguousarray(array)
    return name


def _array_of(dtype: type[np.generic]) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> NDArray[Any]:
        if info.context is not None:
            value = info.context.get(value) if isinstance(value, str) else None
        if value is None or not np.isfinite(value).all():
            raise ValueError("expected an array of finite numbers")
        return np.asarray(value, dtype)

    return PlainValidator(validate)


Floats = Annotated[NDArray[np.float64], _array_of(np.float64), PlainSerializer(_set_aside)]
Ints = Annotated[NDArray[np.int64], _array_of(np.int64), PlainSerializer(_set_aside)]
Shorts = Annotated[NDArray[np.uint16], _array_of(np.uint16), PlainSerializer(_set_aside)]
Bytes = Annotated[NDArray[np.uint8], _array_of(np.uint8), PlainSerializer(_set_aside)]

Record = TypeVar("Record", bound=Frozen)


def pack(record: Frozen) -> tuple[bytes, bytes]:
    """The record as JSON, in which each array is a name, and the arrays as safetensors."""
    arrays: dict[str, NDArray[Any]] = {}
    text = record.model_dump_json(context=arrays)
    return text.encode(), safetensors.numpy.save(arrays)


def unpack(kind: type[Record], text: bytes, arrays: bytes) -> Record:
    return kind.model_validate_json(text, context=safetensors.numpy.load(arrays))
