"""What a detector's card says."""

from typing import Any

from softgrip_vision.detector import DEFAULT_MIN_SCORE


def headline(metrics: dict[str, Any]) -> str:
    """The picking scores in words, leaving out those that had no labels."""
    parts = {
        "ripe_found": "{ripe_found:.1%} of {ripe_labels} ripe fruit of {from_px:g} px or more found",
        "green_called_ripe": "{green_called_ripe:.1%} of green fruit called ripe",
        "calls_per_label": "{calls_per_label:.2f} ripe calls for each ripe label",
        "stems_found": "{stems_found:.0%} of stems found",
    }
    said = [text.format(**metrics) for key, text in parts.items() if metrics.get(key) is not None]
    return f"{'; '.join(said) or 'No ripe or green fruit is labelled'}."


def write_card(name: str, origin: str, config: dict[str, Any], metrics: dict[str, Any]) -> str:
    rows = "\n".join(
        f"| {label} | {ap50:.3f} | {metrics['labelled'][label]} | {metrics['called_ripe'][label]} |"
        for label, ap50 in metrics["ap50"].items()
    )
    return f"""# Detector `{name}`

Finds {config["crop"]} fruit and its maturity class.

## Data and licence

{origin}

## Scores

On {metrics["images"]} photos of the same set that were not trained on, at a score of {DEFAULT_MIN_SCORE}:
{headline(metrics)}
By the COCO evaluator, mAP50 is {metrics["map50"]:.3f} and mAP50-95 {metrics["map50_95"]:.3f}.

| Class | AP50 | Labelled | Called ripe |
|---|---|---|---|
{rows}

## Limits

The scores hold for this site, camera and light; check another with `softgrip vision evaluate`.
A class that is missing from the table was not scored. Fruit must span about 20 px or more.
Split, shrivelled or mouldy fruit is not recognised as such.
"""
