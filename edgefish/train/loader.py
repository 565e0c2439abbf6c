"""Making batches ahead of a GPU, in worker processes."""

import multiprocessing
import os
import threading
from collections.abc import Iterable, Iterator

from torch.utils.data import DataLoader

from edgefish.train.batches import Batch, TrainingPictures


def load_batches(pictures: TrainingPictures, keys: Iterable[list], workers: int, pinned: bool) -> Iterator[Batch]:
    """With no workers, this process makes each batch when it is asked for."""
    # From Python 3.14 a server forks them. Left alone, each would import PyTorch in turn.
    multiprocessing.set_forkserver_preload(["__main__", __name__])
    return iter(
        DataLoader(pictures, batch_sampler=keys, num_workers=workers, pin_memory=pinned, worker_init_fn=_end_with_run)
    )


def _end_with_run(worker: int) -> None:
    """PyTorch's own watchdog looks at the fork server, which lives on after a killed run."""

    def watch() -> None:
        if run := multiprocessing.parent_process():
            run.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
