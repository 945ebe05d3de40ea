"""What a detector's card says."""

from typing import Any

from softgrip_vision.detecting.detector import DEFAULT_MIN_SCORE


def headline(metrics: dict[str, Any]) -> str:
    """The picking scores in words, leaving out those that had no labels."""
    parts = {
        "ripe_offered": "{ripe_offered:.1%} of {ripe_labels} ripe fruit of {from_px:g} px or more offered",
        "ripe_found": "{ripe_found:.1%} called ripe before the colour check",
        "offers": "of {offers} offers, {offers_on_unripe:.1%} on unripe fruit, {offers_on_damaged:.1%} on "
        "damaged fruit and {offers_on_unlabelled:.1%} on nothing that is labelled",
        "cut_points_on_stem": "{cut_points_on_stem:.0%} of {cut_points} cut points on a labelled stem",
    }
    said = [text.format(**metrics) for key, text in parts.items() if metrics.get(key) is not None]
    return f"{'; '.join(said)}."


def write_card(name: str, origin: str, config: dict[str, Any], metrics: dict[str, Any]) -> str:
    rows = "\n".join(
        f"| {label} | {ap50:.3f} | {metrics['labelled'][label]} | {metrics['called_ripe'][label]} |"
        for label, ap50 in metrics["ap50"].items()
    )
    return f"""# Detector `{name}`

Finds {config["crop"]} fruit and says how ripe it is and whether it is damaged.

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
Damage that was not labelled `damaged` here is known only from tomatoes, and only for the shipped crops.
"""
