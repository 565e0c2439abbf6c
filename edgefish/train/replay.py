"""A compact network's passes are many small kernels, which a GPU runs sooner than Python can launch them.

So they are recorded once as a CUDA graph, and each step launches that.
"""

from collections.abc import Callable

import torch
from accelerate import Accelerator, DistributedType
from torch import Tensor

from edgefish.train.batches import Batch
from edgefish.train.config import TrainConfig
from edgefish.train.objective import Figures

Passes = Callable[[Batch, int], list[Figures]]  # a batch and its step's number -> figures, and gradients


def suits_replay(config: TrainConfig, accelerator: Accelerator) -> bool:
    # LPFA and QAT read values back from the GPU, and the paper's network keeps one busy anyway.
    plain = config.network != "transunet" and not (config.lpfa or config.qat)
    return plain and accelerator.device.type == "cuda" and accelerator.distributed_type == DistributedType.NO


class Replay:
    """Stands in for `passes`, which must launch the same kernels in every step. It replaces the gradients.

    It does not keep them: a graph left in a reference cycle could be freed by a later run's forked loader.
    """

    def __init__(self, weights: list[Tensor]) -> None:
        self._weights, self._stream = weights, torch.cuda.Stream()
        self._batch: Batch | None = None
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, passes: Passes, batch: Batch, step: int) -> list[Figures]:
        if self._batch is None:
            self._batch = batch
            return self._warm_up(passes, batch, step)
        for place, tensor in zip(self._batch, batch, strict=True):
            place.copy_(tensor)
        self._graph = self._graph or self._record(passes, self._batch, step)
        self._graph.replay()
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient
        # Copies, since the next step writes to the same places.
        return [{name: torch.as_tensor(value).clone() for name, value in figures.items()} for figures in self._logs]

    def _warm_up(self, passes: Passes, batch: Batch, step: int) -> list[Figures]:
        """Libraries set themselves up in the first step on a stream, which cannot be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            logs = passes(batch, step)
        torch.cuda.current_stream().wait_stream(self._stream)
        return logs

    def _record(self, passes: Passes, batch: Batch, step: int) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Thread-local, because the loader's thread pins memory meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._logs = passes(batch, step)
        self._gradients = [weight.grad for weight in self._weights]
        return graph
