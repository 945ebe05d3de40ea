"""Export the second look's network: the first blocks of DINOv2, from a fruit's picture to its features.

    python scripts/export_features.py

The later blocks take as long again, and tell damage no better.
"""

import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxscript import optimizer
from safetensors.torch import load_file
from torch.nn import functional

from softgrip.models.onnx_export import export_onnx
from softgrip_vision.soundness.features import NETWORK_FILE, SHIPPED, SQUARE_PX

SOURCE = "facebook/dinov2-small"
BLOCKS = 6  # of 12
WIDTH = 384
HEADS = 6
PATCH_PX = 14
SIDE = SQUARE_PX // PATCH_PX  # in patches
MEAN = torch.tensor([0.485, 0.456, 0.406])
SD = torch.tensor([0.229, 0.224, 0.225])


class Features(torch.nn.Module):
    """Gives the class token, and the mean of the patches in the middle of the picture."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights
        places = weights["embeddings.position_embeddings"][0]
        grid = places[1:].T.unflatten(1, (37, 37))
        self.places = functional.interpolate(grid[None], SIDE, mode="bicubic")[0].flatten(1).T.contiguous()
        self.class_token = weights["embeddings.cls_token"][0] + places[:1]
        middle = slice(SIDE // 4, SIDE - SIDE // 4)
        self.kept = torch.cat(
            [torch.tensor([0]), 1 + torch.arange(SIDE**2).view(SIDE, SIDE)[middle, middle].flatten()]
        )

    def forward(self, rgb):
        pixels = (rgb.float() / 255 - MEAN) / SD
        patches = pixels.view(SIDE, PATCH_PX, SIDE, PATCH_PX, 3).permute(0, 2, 4, 1, 3).reshape(SIDE**2, -1)
        embedded = self.linear(patches, "embeddings.patch_embeddings.projection") + self.places
        tokens = torch.cat([self.class_token, embedded])
        for block in range(BLOCKS):
            wanted = self.kept if block == BLOCKS - 1 else slice(None)
            tokens = self.block(tokens, f"encoder.layer.{block}", wanted)
        tokens = functional.layer_norm(tokens, [WIDTH])
        return torch.cat([tokens[0], tokens[1:].mean(dim=0)])

    def block(self, tokens, name, wanted):
        """Only the `wanted` tokens are worked out."""
        normed = self.norm(tokens, f"{name}.norm1")
        query, key, value = (
            self.linear(source, f"{name}.attention.attention.{part}")
            .unflatten(1, (HEADS, -1))
            .transpose(0, 1)
            for part, source in (("query", normed[wanted]), ("key", normed), ("value", normed))
        )
        shares = (query @ key.transpose(1, 2) / (WIDTH / HEADS) ** 0.5).softmax(dim=-1)
        attended = self.linear((shares @ value).transpose(0, 1).flatten(1), f"{name}.attention.output.dense")
        tokens = tokens[wanted] + attended * self.weights[f"{name}.layer_scale1.lambda1"]
        hidden = functional.gelu(self.linear(self.norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"))
        return tokens + self.linear(hidden, f"{name}.mlp.fc2") * self.weights[f"{name}.layer_scale2.lambda1"]

    def linear(self, inputs, name):
        return inputs @ self.weights[f"{name}.weight"].flatten(1).T + self.weights[f"{name}.bias"]

    def norm(self, tokens, name):
        return functional.layer_norm(
            tokens, [WIDTH], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], 1e-6
        )


def main():
    network = Features(load_file(hf_hub_download(SOURCE, "model.safetensors")))
    model = export_onnx(
        network, {"rgb": torch.zeros(SQUARE_PX, SQUARE_PX, 3, dtype=torch.uint8)}, ["features"]
    )
    model = optimizer.optimize(model, input_size_limit=2**22, output_size_limit=2**22)
    # Without VNNI, sums of products of full 8-bit weights saturate.
    quantization.quantize_dynamic(
        model,
        str(SHIPPED / NETWORK_FILE),
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
    )


if __name__ == "__main__":
    main()
