"""What training would run on. It imports little, so that `edgefish doctor` answers soon."""

import torch

from edgefish.core.machine import nvidia_gpu


def paying_precision() -> str:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def training_device() -> str:
    """For `edgefish doctor`: what training would run on, and why not on the GPU if there is one."""
    version = f"PyTorch {torch.__version__}"
    if torch.cuda.is_available():
        return f"{version} on {torch.cuda.get_device_name()}, with {paying_precision()}."
    if not nvidia_gpu():
        return f"{version} on the CPU."
    if torch.version.cuda is None:
        return f"{version} is a CPU-only build, so the GPU stays idle. Install a CUDA build from pytorch.org."
    return f"{version} cannot use the GPU. Install a driver that supports CUDA {torch.version.cuda}."
