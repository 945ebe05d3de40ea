"""The LSTM. It corrects a power law's level and exponent, and says how sure it is."""

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from softgrip.models.onnx_export import export_onnx
from softgrip_relaxation.forecast.forecaster import HIDDEN
from softgrip_relaxation.forecast.outlook import KNOTS_S
from softgrip_relaxation.forecast.tracker import FEATURES

# The learned interval holds for the families that it was trained on. Other materials err more, so
# in use it is widened by this share of the forecast fall, in quadrature.
_MISMATCH = 0.25


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, HIDDEN)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.mix = nn.Linear(2 * HIDDEN, HIDDEN)
        self.out = nn.Linear(HIDDEN, 3 * len(KNOTS_S))
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def whole(self, features: Tensor) -> Tensor:
        """Whole curves at once, for training: (curve, step, knot, quantile)."""
        embedded = torch.tanh(self.embed(features))
        return self._log_ratios(features, embedded, self.lstm(embedded)[0])

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step of many streams, for serving."""
        embedded, (hidden, cell) = torch.tanh(self.embed(features)), state.split(HIDDEN, dim=-1)
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        gates = embedded @ input_weight.T + hidden @ hidden_weight.T + (input_bias + hidden_bias)
        admit, keep, candidate, emit = gates.split(HIDDEN, dim=-1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        return self._log_ratios(features, embedded, hidden), torch.cat([hidden, cell], dim=-1)

    def _log_ratios(self, features: Tensor, embedded: Tensor, hidden: Tensor) -> Tensor:
        """By construction the median never rises, and the interval never narrows or crosses it."""
        raw = self.out(nn.functional.silu(self.mix(torch.cat([embedded, hidden], dim=-1))))
        pace, below, above = raw.clamp(-9, 5).split(len(KNOTS_S), dim=-1)
        slope, share, new_age, old_age = features[..., :4].split(1, dim=-1)
        knots_s = torch.tensor(KNOTS_S)
        log_time = share * (new_age.exp() + knots_s).log() + (1 - share) * (old_age.exp() + knots_s).log()
        falls = slope * pace[..., 1:].exp() * (log_time[..., 1:] - log_time[..., :-1])
        median = torch.cat([0.1 * pace[..., :1], -falls], dim=-1).cumsum(-1)
        widths = [0.01 * side.exp().cumsum(-1) for side in (below, above)]
        if not self.training:
            widths = [(width**2 + (_MISMATCH * (median[..., :1] - median)) ** 2).sqrt() for width in widths]
        return torch.stack([median - widths[0], median, median + widths[1]], dim=-1)


def to_onnx(network: Network) -> bytes:
    inputs = {"features": torch.zeros(2, FEATURES), "state": torch.zeros(2, 2 * HIDDEN)}
    streams = {0: torch.export.Dim("streams")}
    return export_onnx(network, inputs, ["log_ratios", "next_state"], [streams, streams]).SerializeToString()


def from_onnx(model: bytes) -> Network:
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(model).graph.initializer}
    network = Network()
    network.load_state_dict({name: torch.tensor(stored[name]) for name in network.state_dict()})
    return network.eval()
