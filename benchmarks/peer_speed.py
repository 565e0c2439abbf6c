"""edgefish beside YOLO26n-sem, as ratios from interleaved runs: same machine, threads, clip and 512x288 input.

    python benchmarks/peer_speed.py MODEL DATA --video CLIP --out runs/speed

DATA is what both train on for the training rows. Add --yolo with trained weights, or a short run supplies them:
the peer's speed does not depend on them. --full adds an INT8 export of the paper's network beside itself in PyTorch.
Ultralytics starts sooner and smaller on a CPU build of PyTorch, so give it an --environment that has one.
Nothing else should be running.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import harmonic_mean, median

from peers import add_options, peer_command, run_peer, run_peer_once, write_data
from tables import markdown

import edgefish
from edgefish.bench.latency import interleaved_ms
from edgefish.bench.loop import loop_limit, measure_loop
from edgefish.bench.process import measured
from edgefish.bench.sensors import Sensors
from edgefish.core.machine import cpu_name, usable_cores
from edgefish.data.dataset import load_dataset

TRAINING_SECONDS = 50  # several epochs even on a slow CPU, or the peer would be timed only while it warms up


def row(name, ours, theirs, higher_is_better):
    """Both are lists of readings that were taken in turns."""
    ratios = [a / b if higher_is_better else b / a for a, b in zip(ours, theirs, strict=True)]
    lead = f"{median(ratios):.1f}x" + f" ({min(ratios):.1f} to {max(ratios):.1f})" * (len(ratios) > 1)
    return [name, f"{median(ours):.4g}", f"{median(theirs):.4g}", lead]


def training_rows(options, spec):
    """Pictures a second in the epochs themselves, at the same size and batch, and without validation."""
    from edgefish.train.device import training_device
    from edgefish.train.session import train

    data, limits = options.out / "data", (TRAINING_SECONDS, usable_cores())
    settings, ours, theirs = {"epochs": 8, "size": spec.photo_size, "window": 2048}, [], []
    for _ in range(options.rounds):
        peer = run_peer(options, "yolo.py", "train", data, options.out / "yolo", max(spec.photo_size), *limits)
        theirs.append(peer["images_per_second"])
        run = train(options.data, options.out / "edge", settings, overwrite=True)
        ours.append(median(each["training"]["pictures_per_second"] for each in run.history()))
    return [row(f"Training, pictures a second ({training_device().rstrip('.')})", ours, theirs, True)]


def full_rows(path):
    from edgefish.train.backend import TorchBackend
    from edgefish.train.warm_start import open_trained

    exported, network = edgefish.load(path, "onnxruntime"), open_trained(path).network
    for threads in sorted({1, usable_cores()}):
        backends = exported.open_backend("photo", threads), TorchBackend(network, threads)
        ms = interleaved_ms([(backend, exported.spec.photo_size) for backend in backends], 8)
        yield row(f"`full` ms, {threads} thread(s), {backends[0].name} against PyTorch FP32", *ms.T, False)


def loop_rows(options, model, exports):
    def theirs(name):
        return measured(peer_command(options, "yolo.py", "loop", exports[name], options.video))

    tried = {name: theirs(name)["fps"] for name in exports}
    print(
        "Ultralytics' frames a second:", json.dumps({name: round(fps) for name, fps in tried.items()}), file=sys.stderr
    )
    fastest, rounds = max(tried, key=tried.get), []
    for _ in range(options.rounds):
        before = loop_limit(model, options.video, None)["fps"]  # on both sides, since a shared host's speed drifts
        ours = measure_loop(options.model, options.video, "onnxruntime", None, Sensors(gpu=False))
        limit = harmonic_mean([before, loop_limit(model, options.video, None)["fps"]])
        rounds.append((ours, theirs(fastest), limit))
    ours, peer, limits = zip(*rounds, strict=True)
    figures = {
        "fps": f"The loop, frames a second ({fastest})",
        "peak_memory_mb": f"Peak memory, MB ({peer[0]['torch']})",
        "startup_seconds": "Seconds to the first result",
    }
    shares = [each["fps"] / limit for each, limit in zip(ours, limits, strict=True)]
    return [
        *(row(name, [r[key] for r in ours], [r[key] for r in peer], key == "fps") for key, name in figures.items()),
        ["The loop's share of its limit", f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})", "", ""],
    ]


def network_rows(options, model, exports):
    """Each row takes the peer's fastest export, which depends on the CPU, the threads and where it is cut."""
    for threads in sorted({1, usable_cores()}):
        backend, ours, theirs = model.open_backend("frame", threads), [], {name: [] for name in exports}
        for _ in range(options.rounds):
            ours.append(float(median(interleaved_ms([(backend, model.spec.frame_size)], 0.5)[:, 0])))
            for name, exported in exports.items():
                theirs[name].append(run_peer(options, "yolo.py", "network", exported, threads, 0.5))
        for part, extent in (("mask", "as exported"), ("logits", "peer cut at its logits")):
            ms = {name: [each[part] for each in rounds] for name, rounds in theirs.items()}
            fastest = min(ms, key=lambda name, ms=ms: median(ms[name]))
            yield row(f"Network ms, {threads} thread(s), {extent} ({fastest})", ours, ms[fastest], False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--video", type=Path, required=True)
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--full", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-training", action="store_true")
    add_options(parser)
    options = parser.parse_args()
    if options.no_training and not options.yolo:
        parser.error("--no-training needs --yolo")

    model = edgefish.load(options.model, "onnxruntime")
    if model.spec.frame_size != (512, 288):
        parser.error(f"the peer runs at 512x288, but the model's frames are {model.spec.frame_size}")
    spec = model.spec.as_trained()
    write_data(load_dataset(options.data, classes=spec.classes).samples, spec, options.out / "data")
    training = [] if options.no_training else training_rows(options, spec)
    weights = (options.yolo or options.out / "yolo/weights/best.pt").resolve(strict=True)
    exports = run_peer_once(options.out / "exports.json", options, "yolo.py", "export", weights, options.out / "data")
    rows = [*loop_rows(options, model, exports), *network_rows(options, model, exports), *training]
    rows += full_rows(options.full) if options.full else []
    print(f"{usable_cores()} cores of {cpu_name()}, medians of {options.rounds} rounds.\n")
    print(markdown(["Measure", "edgefish", "YOLO26n-sem", "Our lead (range)"], rows))


if __name__ == "__main__":
    main()
