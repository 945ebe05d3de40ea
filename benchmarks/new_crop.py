"""The steps of docs/crops.md on twenty real tomato photos, scored on the rest against colour blobs."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import common

from colour_rival import against_colour
from softgrip.models.store import ModelStore
from softgrip_vision.detector import Detector
from softgrip_vision.training.dataset import load_splits

LABELLED, FROM_PX = 20, 40
CLASSES = {"green": "immature", "red": "mature"}
FRUIT = (
    "--diameter-min-mm 12 --diameter-max-mm 35 --shape-ratio 0.9 --ripe-colour red "
    "--ceiling-n 6 --detachment-n 0"
)


def softgrip(*arguments):
    command = [Path(sys.executable).with_name("softgrip"), *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def copied(source, images, folder):
    folder.mkdir()
    shutil.copy(source / "classes.txt", folder)
    for image in images:
        shutil.copy(image, folder)
        shutil.copy(source / "labels" / f"{image.stem}.txt", folder)
    return [photo for split in load_splits(folder, CLASSES).values() for photo in split]


def measure(options):
    if not common.REFERENCE:
        return {"real_tomatoes": common.SKIPPED}
    source, folder = common.REFERENCE / "images" / "tomato-plant-factory", options.home / "photos"
    images = sorted(source.glob("images/*"))
    labelled = copied(source, images[:LABELLED], folder)
    unseen = copied(source, images[LABELLED:][: 4 if options.quick else None], options.home / "unseen")
    softgrip("crops", "new", "microtom", *FRUIT.split())
    classes = [f"--class={name}={meaning}" for name, meaning in CLASSES.items()]
    softgrip("vision", "train", folder, "--crop=microtom", *classes, *["--steps=2"] * options.quick)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    detector = Detector.of(ModelStore(options.home / "models").load("vision", "microtom").files)
    return {
        "training_cpu_s": used.ru_utime + used.ru_stime,
        "real_tomatoes": against_colour(detector, labelled, unseen, FROM_PX, options.quick),
    }


if __name__ == "__main__":
    common.run(measure)
