"""A centre-point detector on the first three stages of ResNet-18."""

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from softgrip.models.onnx_export import export_onnx
from softgrip_vision.detector import STRIDE_PX

BACKBONE = "timm/resnet18.a1_in1k"


class _Block(nn.Module):
    """Attribute names follow timm's, so that its weights load as they are."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x)))))
        return torch.relu(residual + self.downsample(x))


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):
    """RGB from 0 to 255 in; for each cell, the eight channels that `detector` describes out."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128, 2), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256, 2), _Block(256, 256))
        # A cheap stand-in for the fourth stage, so that a cell sees all of a close fruit.
        self.context = nn.Sequential(_conv(256, 96, 3, 2), _conv(96, 96, 3), _conv(96, 96, 3))
        self.lateral3, self.merge3 = _conv(256, 96, 1), _conv(96, 64, 3)
        self.lateral2, self.merge2 = _conv(128, 64, 1), _conv(64, 64, 3)
        output = nn.Conv2d(64, 8, 1)
        nn.init.normal_(output.weight, std=0.01)
        output.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, *[np.log(24 / STRIDE_PX)] * 4]).float())
        self.head = nn.Sequential(_conv(64, 64, 3), output)

    def forward(self, rgb: Tensor) -> Tensor:
        x = self.conv1((rgb - 114.5) / 57.6)
        x = functional.max_pool2d(torch.relu(self.bn1(x)), 3, 2, 1)
        fine = self.layer2(self.layer1(x))
        coarse = self.layer3(fine)
        x = self.lateral3(coarse) + functional.interpolate(self.context(coarse), scale_factor=2)
        x = self.lateral2(fine) + functional.interpolate(self.merge3(x), scale_factor=2)
        cells: Tensor = self.head(self.merge2(x))
        return cells


def from_imagenet() -> Network:
    network = Network()
    network.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")), strict=False)
    return network


def from_onnx(model: bytes) -> Network:
    """The served file is the only copy of the weights, and keeps torch's names for them."""
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(model).graph.initializer}
    network = Network()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.tensor(stored[f"{name}.half" if tensor.ndim == 4 else name]))
    return network


def to_onnx(network: Network) -> bytes:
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
    return model.SerializeToString()
