"""The paper's colour-change network: one tanh layer, trained by gradient descent with momentum."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PATIENCE = 200  # epochs without a better validation error; the paper gives no figure


class Weights(NamedTuple):
    hidden: Floats  # (neuron, input and bias)
    output: Floats  # (neuron and bias)

    def predict(self, inputs: Floats) -> Floats:
        activity = np.tanh(inputs @ self.hidden[:, :-1].T + self.hidden[:, -1])
        return np.asarray(activity @ self.output[:-1] + self.output[-1])


def initial(inputs: int, neurons: int, runs: int, seed: int) -> tuple[Floats, Floats]:
    """Nguyen-Widrow: the neurons' steep parts are spread over inputs from 0.1 to 0.9."""
    rng = np.random.default_rng(seed)
    gain = 0.7 * neurons ** (1 / inputs)
    slopes = rng.uniform(-1, 1, (runs, neurons, inputs))
    slopes *= gain / 0.4 / np.linalg.norm(slopes, axis=-1, keepdims=True)
    biases = rng.uniform(-gain, gain, (runs, neurons, 1)) - 0.5 * slopes.sum(axis=-1, keepdims=True)
    return np.concatenate([slopes, biases], axis=-1), rng.uniform(-0.5, 0.5, (runs, neurons + 1))


def train(
    fitting: Floats,
    validating: Floats,
    neurons: int,
    rate: float,
    momentum: float,
    epochs: int,
    runs: int,
    seed: int,
) -> tuple[Weights, float]:
    """The best of `runs` networks, and its validation MSE. Each table's last column is the target.

    The cost is numpy's calls, not arithmetic, so all the runs share each call, all their weights
    are one array, and the validation rows ride along with the training ones.
    """
    rows = np.vstack([fitting, validating]).astype(np.float32)
    count, width = len(fitting), rows.shape[1]
    inputs, target = np.vstack([rows[:, :-1].T, np.ones(len(rows), np.float32)]), rows[:, -1].copy()
    first, second = initial(width - 1, neurons, runs, seed)
    weights = np.concatenate([first.reshape(runs, -1), second], axis=1).astype(np.float32)
    step, change, kept = np.zeros_like(weights), np.zeros_like(weights), weights.copy()

    def layers(flat: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return flat[:, : neurons * width].reshape(runs, neurons, width), flat[:, None, neurons * width :]

    (hidden, output), (hidden_step, output_step) = layers(weights), layers(step)
    activity = np.ones((runs, neurons + 1, len(rows)), np.float32)
    neuron, by_row, onward = activity[:, :-1], activity.swapaxes(1, 2), output[:, :, :-1].swapaxes(1, 2)
    # Zero for the validation rows; for the rest, the factor of Δw = mc Δw - lr (1 - mc) ∇.
    pull = np.where(np.arange(len(rows)) < count, -2 * rate * (1 - momentum) / count, 0).astype(np.float32)
    least, patient_until = np.full(runs, np.inf, np.float32), np.full(runs, PATIENCE)
    with np.errstate(all="ignore"):  # a run that diverges just stops improving
        for epoch in range(epochs + 1):
            np.tanh(hidden @ inputs, out=neuron)
            error = output @ activity - target
            squared = np.vecdot(error[:, 0, count:], error[:, 0, count:])
            better = (squared < least) & (patient_until >= epoch)
            np.copyto(least, squared, where=better)
            np.copyto(kept, weights, where=better[:, None])
            patient_until[better] = epoch + PATIENCE
            if epoch % 50 == 0 and patient_until.max() < epoch:
                break
            error *= pull
            np.matmul(error, by_row, out=output_step)
            np.matmul((1 - neuron * neuron) * error, inputs.T, out=hidden_step)
            hidden_step *= onward
            change *= momentum
            change += step
            weights += change
    best, (hidden, output) = int(least.argmin()), layers(kept)
    return Weights(hidden[best].astype(float), output[best, 0].astype(float)), float(
        least[best] / len(validating)
    )
