"""Between a torch network and the ONNX files that are served."""

import dataclasses
import json
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from onnxruntime import quantization

from softgrip.models.onnx_export import export_onnx
from softgrip.models.onnx_session import CPU
from softgrip_vision.detector import FLOAT_FILE, INT8_FILE, Decoding, network_input
from softgrip_vision.images import Rgb
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.mobilenet import MobileNet
from softgrip_vision.training.resnet import ResNet

Network = MobileNet | ResNet

_EXAMPLES = 32


def served_files(network: Network, augmenter: Augmenter) -> dict[str, bytes]:
    stems = network.decoding.stems and augmenter.has_stems
    model = to_onnx(network, dataclasses.replace(network.decoding, stems=stems))
    rng = np.random.default_rng(0)
    # Four samples at a time, which hold about as much as a frame.
    examples = (np.hstack([augmenter.sample(rng).rgb for _ in range(4)]) for _ in range(_EXAMPLES))
    return {FLOAT_FILE: model, INT8_FILE: to_int8(model, examples)}


def from_onnx(model: bytes) -> Network:
    """The served file is the only copy of the weights, and keeps torch's names for them."""
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(model).graph.initializer}
    network = ResNet() if "conv1.weight.half" in stored else MobileNet()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.tensor(stored[f"{name}.half" if tensor.ndim == 4 else name]))
    return network


def to_onnx(network: Network, decoding: Decoding) -> bytes:
    """Kernels are stored as float16, which halves the file; ONNX Runtime widens them on loading."""
    blocks = torch.export.Dim("rows", min=2), torch.export.Dim("columns", min=2)
    model = export_onnx(
        network,
        {"rgb": torch.zeros(1, 3, 96, 128)},
        ["cells"],
        dynamic_shapes=[{2: 32 * blocks[0], 3: 32 * blocks[1]}],
    )
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
    onnx.helper.set_model_props(model, {"decoding": json.dumps(dataclasses.asdict(decoding))})
    return model.SerializeToString()


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[Rgb]) -> None:
        self._inputs = ({"rgb": network_input(rgb)} for rgb in images)

    def get_next(self) -> object:
        return next(self._inputs, None)


def to_int8(model: bytes, examples: Iterable[Rgb]) -> bytes:
    """An 8-bit copy, with each layer's range taken from `examples`."""
    with tempfile.TemporaryDirectory() as scratch:
        folded, quantised = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        options = onnxruntime.SessionOptions()  # loading folds the casts and the batch norms away
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 3
        onnxruntime.InferenceSession(model, options, providers=[CPU])
        last = [node.name for node in onnx.load(folded).graph.node if node.op_type == "Conv"][-1]
        logging.disable(logging.WARNING)  # it advises the folding that was just done
        try:
            quantization.quantize_static(
                folded,
                quantised,
                _Examples(examples),
                op_types_to_quantize=["Conv", "Relu", "Add", "Resize", "MaxPool"],
                nodes_to_exclude=[last],  # its logits and sizes share no one range
                per_channel=True,
                reduce_range=True,  # without VNNI, sums of products of full 8-bit weights saturate
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"CalibMovingAverage": True},  # the mean of the extremes, not the rarest
            )
        finally:
            logging.disable(logging.NOTSET)
        result = onnx.load(quantised)
    result.graph.ClearField("value_info")
    return result.SerializeToString()
