"""Train the peers on a model's data and splits, and score them beside it, as a Markdown table.

    python benchmarks/peer_accuracy.py MODEL DATA --seconds 600 --threads 1 --out runs/peers

Give them at least the seconds and the threads that MODEL was trained with, on the same machine.
All use a GPU if there is one.
"""

import argparse
from pathlib import Path

import numpy as np
from peers import add_options, run_peer_once, write_data
from PIL import Image
from tables import accuracy_cells, accuracy_header, lead_cell, markdown

import edgefish
from edgefish.bench.comparison import resampled_segmentation
from edgefish.core.geometry import resize_labels
from edgefish.core.metrics import count_pixels
from edgefish.data.dataset import load_dataset
from edgefish.data.sample import groups_of
from edgefish.data.scoring import pixel_counts

PEERS = {"yolo": "YOLO26n-sem", "unet": "U-Net", "deeplabv3plus": "DeepLabV3+"}


def trained(options, peer, spec):
    out, data, limits = options.out / peer, options.out / "data", (options.seconds, options.threads)
    record = out / "training.json"
    if peer == "yolo":
        return run_peer_once(record, options, "yolo.py", "train", data, out, max(spec.photo_size), *limits)
    return run_peer_once(record, options, "smp.py", peer, data, out, min(256, *spec.photo_size), *limits)


def counted(folder, samples, classes):
    masks = (resize_labels(np.array(Image.open(folder / f"{each.key}.png")), each.size) for each in samples)
    return [
        count_pixels(mask, sample.read_labels(sample.size).mask, classes, sample.body_known)
        for mask, sample in zip(masks, samples, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add_options(parser)
    options = parser.parse_args()

    model = edgefish.load(options.model)
    spec = model.spec.as_trained()
    data = load_dataset(options.data, classes=spec.classes, known_splits=model.splits)
    write_data(data.samples, spec, options.out / "data")
    epochs = {peer: trained(options, peer, spec)["epochs"] for peer in options.peers}
    rows = []
    for name, samples in (("test", data.split("test")), ("val and test", data.split("val") + data.split("test"))):
        ours, groups = pixel_counts(model, samples), groups_of(samples)
        rows.append([name, "edgefish", *accuracy_cells(ours, groups, model.spec), ""])
        for peer in options.peers:
            theirs = counted(options.out / peer / "masks", samples, model.spec.classes)
            pair = ([resampled_segmentation(counts, groups, model.spec.classes)] for counts in (ours, theirs))
            cells = *accuracy_cells(theirs, groups, model.spec), lead_cell(*pair, samples)
            rows.append([name, f"{PEERS[peer]}, {epochs[peer]} epochs", *cells])
    print(markdown(["Split", "Model", *accuracy_header(), "Our lead in lesion IoU"], rows))


if __name__ == "__main__":
    main()
