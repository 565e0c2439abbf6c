"""What each precision in a model file costs on this device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefish.bench.latency import interleaved_ms, noise
from edgefish.core.model_file import Graph, ModelFile, model_path
from edgefish.core.spec import Shape
from edgefish.runtime.loading import Loader


def graph_speeds(file: ModelFile) -> dict[str, float]:
    """The median milliseconds of each graph that is for a CPU."""
    loader = Loader(file, "onnxruntime")
    shapes = file.manifest.spec.shapes
    return {graph.file: ms for shape in shapes for graph, ms in _timed_graphs(loader, shape, None, 1.0)}


def speed_and_accuracy(
    models: Sequence[str], backend: str, threads: int | None, seconds: float
) -> list[dict[str, Any]]:
    """A row for each graph of the frame shape that `backend` runs. The score is the one that export measured."""
    rows = []
    for model in models:
        loader = Loader(ModelFile(model_path(model)), backend)
        size = loader.file.manifest.spec.frame_size
        for graph, median in _timed_graphs(loader, "frame", threads, seconds):
            score = graph.accuracy.get("lesion_iou", graph.accuracy.get("accuracy"))
            rows.append({"model": model, "precision": graph.precision, "size": str(size), "ms": median, "score": score})
    return rows


def _timed_graphs(loader: Loader, shape: Shape, threads: int | None, seconds: float) -> list[tuple[Graph, float]]:
    """The shape's graphs that the loader's backend runs, each with its median milliseconds."""
    graphs, size = loader.graphs(shape), loader.file.manifest.spec.size(shape)
    ms = interleaved_ms([loader.create(graph, threads) for graph in graphs], noise(size), seconds)
    return list(zip(graphs, np.median(ms, 0).tolist(), strict=True))
