"""The two ways to a forecaster: from simulated materials alone, or from there to a lab's own."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch

from softgrip.store import Model, ModelStore
from softgrip_relaxation.forecast import network as networks
from softgrip_relaxation.forecast.forecaster import FILE, Forecaster
from softgrip_relaxation.forecast.measured import MeasuredCurve, score, score_intervals
from softgrip_relaxation.forecast.train import Curve, Example, examples_of, fit
from softgrip_relaxation.lab.folder import Trial, split

Report = Callable[[int, float], None]

FINE_TUNING_STEPS = 300
_VARIANTS = 1500
_REPLAYED = 0.3  # of the batches: simulated curves, so that re-squeezes and noise are not forgotten


def pretrain(store: ModelStore, name: str, curves: Iterable[Curve], steps: int, report: Report) -> Model:
    examples = examples_of(curves)
    cut = len(examples) // 50 + 1
    torch.manual_seed(0)
    network = networks.Network()
    fit(network, [(examples[cut:], 1)], steps=steps, learning_rate=5e-3, report=report)
    metrics = _score_examples(network, examples[:cut])
    data = f"{len(examples) - cut:,} simulated curves, for {steps:,} steps. It has seen no real material."
    scores = f"On {cut} other simulated curves, at every step and horizon: {_line(metrics)}."
    files, card = {FILE: networks.to_onnx(network)}, _card(name, data, scores)
    return store.publish("relaxation", name, files, config={"steps": steps}, metrics=metrics, card=card)


def tune(
    base: bytes, curves: Sequence[MeasuredCurve], replay: Sequence[Example], steps: int, report: Report
) -> bytes:
    rng, each = np.random.default_rng(0), max(2, _VARIANTS // len(curves))
    measured = examples_of(variant for curve in curves for variant in curve.variants(rng, each))
    network = networks.from_onnx(base)
    sources = [(measured, 1 - _REPLAYED), (replay, _REPLAYED)]
    fit(network, sources, steps=steps, learning_rate=1e-3, report=report)
    return networks.to_onnx(network)


def fine_tune(
    store: ModelStore,
    name: str,
    base: Model,
    trials: list[Trial],
    simulated: Iterable[Curve],
    steps: int,
    report: Report,
) -> Model:
    """Scores a model made without a quarter of the specimens, then publishes one made with all."""
    known, unknown = ([MeasuredCurve.of(trial.recording) for trial in part] for part in split(trials))
    before, replay = score(Forecaster.from_store(base), unknown), examples_of(simulated)
    after = score(Forecaster(tune(base.files[FILE], known, replay, steps, report)), unknown)
    tuned = tune(base.files[FILE], known + unknown, replay, steps, lambda n, loss: report(steps + n, loss))
    metrics = {"curves": len(trials), "held_out_curves": len(unknown), "before": before, "after": after}
    data = f"`{base.ref}`, fine-tuned on {len(trials)} measured curves for {steps} steps."
    scores = (
        f"From two seconds of hold, on {len(unknown)} curves of specimens that were left out.\n\n"
        f"- Before: {_line(before)}.\n- After: {_line(after)}."
    )
    config, card = {"started_from": base.ref, "steps": steps}, _card(name, data, scores)
    return store.publish("relaxation", name, {FILE: tuned}, config=config, metrics=metrics, card=card)


@torch.no_grad()
def _score_examples(network: networks.Network, examples: Sequence[Example]) -> dict[str, float]:
    predicted = torch.cat([network.whole(example.features[None])[0] for example in examples])
    wanted = torch.cat([example.log_ratios for example in examples])
    known = wanted.isfinite()
    low, median, high = predicted[known].exp().double().numpy().T
    return score_intervals(low, median, high, wanted[known].exp().double().numpy())


def _line(scores: dict[str, float]) -> str:
    return (
        f"MAPE {scores['mape_percent']:.2f} %; the 90 % interval holds {scores['coverage_percent']:.1f} % "
        f"of points at a mean half-width of {scores['half_width_percent']:.1f} %"
    )


def _card(name: str, data: str, scores: str) -> str:
    return f"""# Forecaster `{name}`

The force up to 60 s ahead at unchanged width, with a 90 % interval.

## Data

{data}

## Scores

{scores}

## Limits

The force must be tared and compression positive. Sampling from 5 to 200 Hz is covered. It knows
nothing of slip, rupture or a moving arm, except to flag the fall that they cause.
"""
