"""The training loop. A step depends only on its number, so a resumed run equals an unbroken one."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.utils.data import default_collate

from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.loss import detection_loss, targets_for
from softgrip_vision.training.network import Network

BATCH = 16
_CHECKPOINT_EVERY = 50


def fit(
    network: Network,
    crops: Augmenter,
    *,
    steps: int,
    seed: int,
    checkpoint: Path,
    progress: Callable[[float], None],
    learning_rate: float = 1e-3,
) -> None:
    """Train in place, going on from `checkpoint` if it exists."""
    network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    done = _restore(checkpoint, network, optimiser) if checkpoint.exists() else 0
    # Much faster where the processor has bfloat16 instructions, and much slower elsewhere.
    bfloat16 = torch.cpu._is_avx512_bf16_supported()
    for step in range(done + 1, steps + 1):
        warm_up = min(1, step / min(100, steps / 5))
        decay = 0.01 + 0.99 * math.cos(math.pi / 2 * step / steps) ** 2
        optimiser.param_groups[0]["lr"] = learning_rate * warm_up * decay
        rng = np.random.default_rng([seed, step])
        batch = [crops.crop(rng) for _ in range(BATCH)]
        rgb = torch.from_numpy(np.stack([crop.rgb for crop in batch])).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            cells = network(rgb.float())
        loss = detection_loss(cells.float(), default_collate([targets_for(c) for c in batch]))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        if step % _CHECKPOINT_EVERY == 0 or step == steps:
            _save(checkpoint, network, optimiser, step)
        progress(step / steps)
    network.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def _save(path: Path, network: Network, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {"step": torch.tensor(step), **network.state_dict()}
    for name, parameter in network.named_parameters():
        tensors |= {f"{name}:{key}": value for key, value in optimiser.state[parameter].items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)
    partial.replace(path)


def _restore(path: Path, network: Network, optimiser: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    for name, parameter in network.named_parameters():
        state = optimiser.state[parameter]
        state["step"] = tensors[f"{name}:step"]
        for moment in ("exp_avg", "exp_avg_sq"):  # laid out in memory as the parameter is
            state[moment] = torch.empty_like(parameter).copy_(tensors[f"{name}:{moment}"])
    return int(tensors["step"])
