"""Train the shipped heads of the second look, one for each crop.

    python scripts/train_soundness.py IMAGES STORE

IMAGES holds the data sets named below, and STORE any detectors that are to replace the shipped ones.
The only damaged fruit that may be learned from is tomatoes, on plain grounds. So sound and damaged
ones are pasted into scenes alike, and berries get grafts of their lesions too.
"""

import argparse
from pathlib import Path

import damage_pictures as pictures
import numpy as np
from sklearn.linear_model import LogisticRegression

from softgrip.crops import shipped_crop
from softgrip.crops.looks import refusal_on_looks
from softgrip.formats.classes import DAMAGED, MATURE
from softgrip.models.store import ModelStore
from softgrip_app.training.rendered import training_photos
from softgrip_vision.colour.light import light_of
from softgrip_vision.detecting.detector import Detector
from softgrip_vision.frames.boxes import iou
from softgrip_vision.frames.scale import NO_SCALE
from softgrip_vision.measuring.measure import measure
from softgrip_vision.soundness.features import SHIPPED, features_of, square_of
from softgrip_vision.soundness.head import Head
from softgrip_vision.training.dataset import load_splits

# Only their train photos are used.
SOUND_SETS = ["tomato-ageing", "tomato-sound-desk"]
DAMAGED_SETS = ["tomato-ageing", "tomato-lesions"]
FARMS = {
    "blueberry": ["blueberry-closeup"],
    "strawberry": ["strawberry-luke", "strawberry-open-beds", "strawberry-ridges"],
    "tomato": ["tomato-plant-factory", "tomato-glasshouse-makeml", "tomato-open-field"],
}
CLASSES = {
    **dict.fromkeys(["sound", "red-or-reddening"], "mature"),
    **{f"damaged-{kind}": "damaged" for kind in ("fruit", "mould", "shrivelled", "soft-rot")},
    **{f"lesion-{kind}": "ignore" for kind in ("black-rot", "spot", "soft-rot", "borehole", "split")},
    "stage-unknown": "ignore",
}
PASTED = 500  # from each set
GRAFTS = 300  # of lesions from each set, and of sound skin
RENDERED = 80  # scenes of each crop
REFUSED_SHARE = 0.01  # of the ripe fruit that the detector offers


def train_photos(images, folder):
    crop = shipped_crop(folder.partition("-")[0])
    return load_splits(images / folder, crop.classes, CLASSES)["train"]


def cutouts(images, folder, meaning):
    photos = train_photos(images, folder)
    return [pictures.cutout(photo.pixels()) for photo in photos if meaning in photo.truth.maturity]


def offered_squares(photos, detector, crop):
    """The fruit that is labelled ripe, and that would be picked but for the second look."""
    for photo in photos:
        rgb = photo.pixels()
        found = detector.detect(rgb)
        overlaps = iou(found.boxes_px, photo.truth.boxes_px[photo.truth.maturity == MATURE])
        fruits = measure(rgb, found, crop, NO_SCALE, light_of(rgb, found))
        for fruit, overlap in zip(fruits, overlaps.max(axis=1, initial=0), strict=True):
            if overlap > 0.3 and not refusal_on_looks(fruit, crop):
                yield square_of(rgb, np.array(fruit.box_px))


def one_of(rng, things):
    return things[rng.integers(len(things))]


def pasted_features(rng, sets, scenes):
    fruits = [one_of(rng, each) for each in sets for _ in range(PASTED)]
    return features_of(pictures.pasted(rng, fruit, one_of(rng, scenes)) for fruit in fruits)


def grafted_features(rng, sets, squares):
    """Of grafts of sound skin, and of lesions."""
    lesions = [[patch for patch in map(pictures.lesion, each) if patch is not None] for each in sets]
    damaged = [one_of(rng, each) for each in lesions for _ in range(GRAFTS)]
    sound = [pictures.skin_like(one_of(rng, damaged), one_of(rng, squares)) for _ in range(GRAFTS)]
    return [
        features_of(pictures.grafted(rng, patch, one_of(rng, squares)) for patch in patches)
        for patches in (sound, damaged)
    ]


def fitted(sound, damaged, held_out):
    """The `held_out` sound fruit sets the threshold."""
    labels = np.repeat([0, 1], [len(sound), len(damaged)])
    model = LogisticRegression(C=0.05, class_weight="balanced", max_iter=1000)
    (weights,) = model.fit(np.vstack([sound, damaged]), labels).coef_.round(5)
    threshold = np.quantile(held_out @ weights, 1 - REFUSED_SHARE)
    return Head(bias=-round(threshold, 4), weights=weights.tolist())


def main(images, store):
    rng = np.random.default_rng(0)
    photos = {crop: [each for farm in FARMS[crop] for each in train_photos(images, farm)] for crop in FARMS}
    scenes = [pictures.scenery(rng, photo) for each in photos.values() for photo in each[::2]]
    damaged_sets = [cutouts(images, folder, DAMAGED) for folder in DAMAGED_SETS]
    pasted_sound = pasted_features(rng, [cutouts(images, folder, MATURE) for folder in SOUND_SETS], scenes)
    pasted_damaged = pasted_features(rng, damaged_sets, scenes)
    for name in FARMS:
        detector = Detector.of(ModelStore(store).load("vision", name).files)
        crop = shipped_crop(name)
        squares = list(offered_squares(photos[name][::2], detector, crop))
        held_out = features_of(offered_squares(photos[name][1::2], detector, crop))
        relit = [pictures.in_other_light(rng, square) for square in squares]
        rendered = offered_squares(training_photos(RENDERED, crop), detector, crop)
        sound = [pasted_sound, features_of([*squares, *relit, *rendered])]
        damaged = [pasted_damaged]
        if name != "tomato":  # on tomatoes, grafts only weaken what the real damage teaches
            sound_grafts, damaged_grafts = grafted_features(rng, damaged_sets, squares)
            sound.append(sound_grafts)
            damaged.append(damaged_grafts)
        head = fitted(np.vstack(sound), np.vstack(damaged), held_out)
        (SHIPPED / f"{name}.json").write_text(head.model_dump_json() + "\n")
        print(f"{name}: learned from {len(squares)} of its own; the threshold is from {len(held_out)} more")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("store", type=Path)
    main(**vars(parser.parse_args()))
