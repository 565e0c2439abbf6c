"""Setting a machine up for training."""

import ctypes
import platform

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from edgefish.core.errors import InputError
from edgefish.train.config import TrainConfig
from edgefish.train.device import paying_precision

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def make_accelerator(config: TrainConfig) -> Accelerator:
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=paying_precision() if config.precision == "auto" else config.precision,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=config.lpfa)],
    )
    share, rest = divmod(config.batch_size, accelerator.num_processes)
    if rest or share < 2 or share % min(share, config.micro_batch or share):
        raise InputError(
            f"batch_size {config.batch_size} must give each of {accelerator.num_processes} process(es) the same "
            "whole number of micro-batches, of 2 pictures or more. Change batch_size or micro_batch."
        )
    return accelerator


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and a fifth of a CPU step goes on faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
