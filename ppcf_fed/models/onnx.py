"""A classifier in an ONNX file, which holds operators and weights but no code."""

import os
import re
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.files import read_bytes
from ppcf_fed.data.schema import Schema
from ppcf_fed.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31 - 1  # the most that the format holds in one file
NAN_CATEGORY = b"\x4a\x03nan"  # an entry of an attribute's `strings`, as protobuf writes it
FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64}
TYPES = FLOATS | {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(bool)": np.bool_}


class OnnxModel:
    """It takes one input for each column, by name, or one matrix of all predictors in the schema's order.

    Its probabilities are a matrix or, as skl2onnx writes by default, a mapping from each class.
    """

    def __init__(self, path: Path, schema: Schema) -> None:
        content = read_bytes(path, MAX_BYTES, "Export a smaller model")
        self.path, self.digest = path, sha256(content).hexdigest()
        self._session = _session(path, content)
        # skl2onnx writes an encoder's blank category as this text, and has its imputers take the empty one.
        self._blank = "nan" if NAN_CATEGORY in content else ""
        self._inputs = self._session.get_inputs()
        self._columns = [self._columns_of(given, schema) for given in self._inputs]
        outputs = self._session.get_outputs()
        chances = [out.name for out in outputs if out.type in FLOATS or out.type.startswith("seq(map(")]
        if not chances:
            raise InputError(f"{path}: the model gives no probabilities. Export a classifier that does.")
        self._output = next((name for name in chances if "prob" in name.casefold()), chances[-1])
        named = any(out.type == "tensor(string)" for out in outputs)
        self.classes_ = sorted(schema.outcomes) if named else None  # scikit-learn's order
        # A category such as 1 must reach an input of texts as the schema spells it.
        texts = zip(self._inputs, self._columns, strict=True)
        self.texts = [name for given, names in texts if given.type == "tensor(string)" for name in names]

    def predict_proba(self, frame: "pd.DataFrame") -> NDArray[Any]:
        given = self._run(frame)
        if not isinstance(given, list):
            return np.asarray(given)
        self.classes_ = list(given[0])
        return np.array([list(row.values()) for row in given])

    def _columns_of(self, given: Any, schema: Schema) -> list[str]:
        names = list(schema.predictor_columns)
        width = given.shape[-1] if len(given.shape) > 1 else 1
        # skl2onnx replaces what a name in C could not hold.
        matches = [name for name in names if _plain(name) == _plain(given.name)]
        if matches and (width == 1 or len(self._inputs) > 1):
            return [given.name] if given.name in matches else matches[:1]
        if len(self._inputs) > 1:
            raise InputError(
                f"{self.path}: its input {given.name!r} is not a predictor. {suggest(given.name, names)}"
            )
        if isinstance(width, int) and width != len(names):
            raise InputError(
                f"{self.path}: its one input has {width} columns, for the schema's {len(names)} predictors. "
                "Export the whole pipeline, with an input for each column."
            )
        return names

    def _run(self, frame: "pd.DataFrame") -> Any:
        feeds = {
            given.name: self._tensor(given, frame[columns])
            for given, columns in zip(self._inputs, self._columns, strict=True)
        }
        try:
            return self._session.run([self._output], feeds)[0]
        except Exception as error:  # its errors have no base of their own
            raise InputError(f"{self.path}: the model failed to run ({_cause(error)}).") from None

    def _tensor(self, given: Any, cells: "pd.DataFrame") -> NDArray[Any]:
        if given.type == "tensor(string)":
            values = (
                cells.astype(object).where(cells.notna(), self._blank).to_numpy().astype(str).astype(object)
            )
        else:
            for name, column in cells.items():
                if given.type not in TYPES or column.dtype.kind not in "biuf":
                    raise InputError(
                        f"{self.path}: it takes {name!r} as a {given.type}, which its values are not. "
                        "Export the whole pipeline, with an input for each column."
                    )
                if given.type not in FLOATS and column.hasnans:
                    raise InputError(
                        f"{self.path}: it takes {name!r} as whole numbers, so none may be blank."
                    )
            values = cells.to_numpy(float, na_value=np.nan).astype(TYPES[given.type])
        return values[:, 0] if len(given.shape) == 1 else values


def _session(path: Path, content: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read at import, and the runtime calls home without it
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its log could quote a patient
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        # A model can name other files to read its weights from. In an empty folder it finds none.
        with TemporaryDirectory() as empty:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", empty)
            return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"{path}: this is not an ONNX model in one file ({_cause(error)}). Export one with skl2onnx or "
            "onnxmltools. A pickle is never opened, since it can run code."
        ) from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
