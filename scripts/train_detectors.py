"""Train the shipped blueberry and strawberry detectors: one network, with an output layer for each.

    python scripts/train_detectors.py IMAGES STORE

IMAGES holds blueberry-closeup and strawberry-luke. Run it again to resume.
"""

import argparse
from pathlib import Path

import torch

from softgrip.crops import shipped_crop
from softgrip.models.store import ModelStore
from softgrip_app.rendered import training_photos
from softgrip_vision.detector import Detector
from softgrip_vision.training import export, mobilenet
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.card import write_card
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.fit import fit

FOLDERS = {"blueberry": "blueberry-closeup", "strawberry": "strawberry-luke"}
SAMPLES = {"blueberry": 10, "strawberry": 6}  # in each step
RENDERED = 200  # blueberry scenes
# Added to the logits of presence and of ripe, to set where the default threshold falls.
SHIFTS = {"blueberry": (0.5, 0.3), "strawberry": (0.6, -1.0)}
ORIGIN = """\
One network learned both crops for {steps} steps, starting from {backbone}, from:

- the {blueberry} train photos of `blueberry-closeup` (Roboflow Universe, workspace imaya-setty-s-xlynq,
  project blueberry1-mdh56 v4, CC BY 4.0), and {rendered} rendered blueberry scenes;
- the {strawberry} train photos of `strawberry-luke` (Natural Resources Institute Finland, Zenodo
  record 6126677, CC BY 4.0).

The val photos, and those of `blueberry-dcm-tiles`, guided the recipe and the thresholds, so the
scores are a little flattering. The manual has the figures for other farms."""


def main(images, store, steps):
    torch.manual_seed(0)
    crops = {name: shipped_crop(name) for name in FOLDERS}
    splits = {name: load_splits(images / folder) for name, folder in FOLDERS.items()}
    photos = {name: each["train"] for name, each in splits.items()}
    joint = mobilenet.from_imagenet(len(crops))
    rendered = training_photos(RENDERED, crops["blueberry"])
    augmenters = {
        "blueberry": Augmenter(photos["blueberry"], joint.decoding, rendered, photos["strawberry"]),
        "strawberry": Augmenter(photos["strawberry"], joint.decoding, (), photos["blueberry"]),
    }
    fit(
        joint,
        [(augmenters[name], SAMPLES[name]) for name in crops],
        steps=steps,
        seed=0,
        checkpoint=store / "checkpoint.safetensors",
        progress=lambda share: print(f"{share:.1%}", end="\r"),
        learning_rate=8e-4,
    )
    counts = {name: len(each) for name, each in photos.items()}
    origin = ORIGIN.format(steps=steps, backbone=joint.backbone, rendered=RENDERED, **counts)
    for index, (name, crop) in enumerate(crops.items()):
        files = export.served_files(one_crop(joint, index, SHIFTS[name]), augmenters[name])
        metrics = evaluate(Detector.of(files), splits[name]["val"], crop.scored_from_px)
        config = {"crop": name, "started_from": mobilenet.BACKBONE, "steps": steps, "photos": counts[name]}
        seen = [photo.fingerprint for each in photos.values() for photo in each]
        card = write_card(name, origin, config, metrics)
        model = ModelStore(store).publish(
            "vision", name, files, seen=seen, config=config, metrics=metrics, card=card
        )
        print(model.ref, metrics)


def one_crop(joint, index, shifts):
    weights, network = joint.state_dict(), mobilenet.MobileNet()
    for name in ("output.weight", "output.bias"):
        weights[name] = weights[name].split(mobilenet.CHANNELS)[index].clone()
    weights["output.bias"][[0, 3]] += torch.tensor(shifts)
    network.load_state_dict(weights)
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--steps", type=int, default=3800)
    main(**vars(parser.parse_args()))
