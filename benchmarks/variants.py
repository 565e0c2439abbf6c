"""One row for each model file and precision: size, cost, latency and accuracy, as a Markdown table.

    python benchmarks/variants.py FILE.edgefish... --data DATA

All are measured at their photo shape, on the validation and test pictures together. Only a GPU gains from FP16, so on
a CPU it is scored but not timed.
"""

import argparse
from pathlib import Path

import numpy as np
from tables import markdown

from edgefish.bench.latency import interleaved_ms
from edgefish.core.metrics import summarise
from edgefish.core.model import Model
from edgefish.core.model_file import ModelFile, model_path
from edgefish.data.dataset import load_dataset
from edgefish.data.scoring import pixel_counts
from edgefish.export.packing import standalone_bytes
from edgefish.runtime.loading import Loader


def rows_of(path, options):
    loader = Loader(ModelFile(model_path(path)), options.backend)
    manifest, size = loader.file.manifest, loader.file.manifest.spec.photo_size
    spec = manifest.spec.model_copy(update={"frame_size": size})
    data = load_dataset(options.data, classes=spec.classes, known_splits=manifest.splits)
    timed = loader.graphs("photo")
    untimed = [graph for graph in manifest.graphs_for("photo", "tensorrt") if graph.precision == "fp16"]
    backends = {graph.precision: loader.create(graph, options.threads) for graph in (*timed, *untimed)}
    ms = np.median(interleaved_ms([(backends[graph.precision], size) for graph in timed], 2), 0)
    medians = {graph.precision: f"{median:.1f}" for graph, median in zip(timed, ms, strict=True)}
    for graph in sorted({graph.precision: graph for graph in (*untimed, *timed)}.values(), key=lambda g: g.precision):
        model = Model(spec, lambda shape, threads, graph=graph: backends[graph.precision])
        scores = summarise(
            pixel_counts(model, data.split("val") + data.split("test")), spec.classes, spec.min_lesion_share
        )
        yield [
            Path(path).stem,
            graph.precision.upper(),
            f"{sum(part.params for part in manifest.components) / 1e6:.2f}",
            f"{sum(part.gflops['photo'] for part in manifest.components):.2f}",
            f"{standalone_bytes(loader.file, graph) / 1e6:.1f}",
            medians.get(graph.precision, "-"),
            *(f"{100 * scores[key]:.1f}" for key in ("lesion_iou", "lesion_boundary_iou", "body_iou")),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    header = [
        "Model",
        "Precision",
        "Parameters (M)",
        "GFLOPs",
        "ONNX MB",
        "ms",
        "Lesion IoU",
        "Boundary IoU",
        "Body IoU",
    ]
    print(markdown(header, [row for path in options.models for row in rows_of(path, options)]))


if __name__ == "__main__":
    main()
