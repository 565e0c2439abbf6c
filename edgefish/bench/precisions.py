"""What each precision in a model file costs on this device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefish.bench.latency import interleaved_ms
from edgefish.core.model_file import Graph, ModelFile, model_path
from edgefish.runtime.loading import Loader


def graph_speeds(file: ModelFile) -> dict[str, float]:
    """The median milliseconds of each graph that is for a CPU."""
    loader = Loader(file, "onnxruntime")
    shapes = file.manifest.spec.shapes
    timed = [(loader, graph) for shape in shapes for graph in loader.graphs(shape)]
    return {graph.file: ms for (_, graph), ms in zip(timed, _median_ms(timed, None, seconds=len(shapes)), strict=True)}


def speed_and_accuracy(
    models: Sequence[str], backend: str, threads: int | None, seconds: float
) -> list[dict[str, Any]]:
    """A row for each graph of the frame shape that `backend` runs. The score is the one that export measured."""
    loaders = [Loader(ModelFile(model_path(model)), backend) for model in models]
    rows, timed = list[dict[str, Any]](), []
    for model, loader in zip(models, loaders, strict=True):
        size = str(loader.file.manifest.spec.frame_size)
        for graph in loader.graphs("frame"):
            score = graph.accuracy.get("lesion_iou", graph.accuracy.get("accuracy"))
            rows.append({"model": model, "precision": graph.precision, "size": size, "score": score})
            timed.append((loader, graph))
    return [row | {"ms": ms} for row, ms in zip(rows, _median_ms(timed, threads, seconds * len(models)), strict=True)]


def _median_ms(timed: Sequence[tuple[Loader, Graph]], threads: int | None, seconds: float) -> list[float]:
    opened = [(loader.create(graph, threads), loader.file.manifest.spec.size(graph.shape)) for loader, graph in timed]
    return np.median(interleaved_ms(opened, seconds), 0).tolist()
