"""How every trainer hands a torch network to ONNX Runtime."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch


def export_onnx(
    network: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    outputs: list[str],
    dynamic_shapes: Sequence[dict[int, Any]] | None = None,
) -> onnx.ModelProto:
    """Export unoptimised, so that weights keep their names and can be trained further."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(dynamic_shapes) if dynamic_shapes else None,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes stack traces, which hold the paths of the machine that trained.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model
