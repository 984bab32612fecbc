"""Neural networks on ONNX Runtime, which the ``semantic`` extra brings.

Each runs on the thread that calls it. The runtime's own threads would not survive a fork, and
would ignore the package's thread count.
"""

import os
import re
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import MissingExtraError
from imgkmeans.runtime import cache

INSTALL = "pip install 'imgkmeans[semantic]'"
_HEADER = '<ir_version: 9, opset_import: ["": 20]>'


class OnnxGraph:
    """A graph in ONNX's textual syntax, with the float32 weights that it names."""

    def __init__(self, graph: str, weights: Mapping[str, NDArray]) -> None:
        runtime = from_extra("onnxruntime")
        names = sorted(weights.keys() & re.findall(r"\w+", graph))
        self._weights = [
            runtime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(weights[name], np.float32))
            for name in names
        ]
        options = runtime.SessionOptions()
        options.add_external_initializers(names, self._weights)
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # these take locks
        model = _serialized(graph, {name: weights[name].shape for name in names})
        self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: NDArray) -> NDArray:
        """The graph's one output."""
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))[0]


def from_extra(module: str) -> ModuleType:
    """Import a module of the extra."""
    # Without this, importing ONNX Runtime starts a thread that reports to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"Semantic features need {module}, which cannot be imported; run {INSTALL}."
        ) from error


def _serialized(graph: str, shapes: dict[str, tuple[int, ...]]) -> bytes:
    """A model that lacks its weights. It is cached, since importing onnx takes half a second."""
    name = f"graph_{cache.key(f'{_HEADER}{graph}{shapes}')}"
    if stored := cache.read(name):
        return stored
    onnx = from_extra("onnx")
    model, tensor = onnx.parser.parse_model(_HEADER + graph), onnx.TensorProto
    for weight, shape in shapes.items():
        model.graph.initializer.add(
            name=weight, dims=shape, data_type=tensor.FLOAT, data_location=tensor.EXTERNAL
        ).external_data.add(key="location", value="memory")
    cache.write(name, stored := model.SerializeToString())
    return stored
