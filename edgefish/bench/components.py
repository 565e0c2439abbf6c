"""The paper's Table 3: where a network's parameters, FLOPs and time go."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgefish.bench.latency import interleaved_ms, noise, percentiles
from edgefish.bench.sampling import energy, sampled
from edgefish.bench.sensors import Sensors
from edgefish.core.backend import Backend
from edgefish.core.geometry import Size
from edgefish.core.machine import cpu_name
from edgefish.core.model_file import Component
from edgefish.core.spec import Shape
from edgefish.runtime.doctor import describe_machine

LIBRARIES = ("onnxruntime", "tensorrt", "tensorrt_rtx", "torch", "numpy", "cv2")


def measure(
    backend: Backend,
    profiled: Callable[[], Any] | None,
    components: Sequence[Component],
    shape: Shape,
    size: Size,
    seconds: float,
) -> dict[str, Any]:
    """`profiled` opens the same graph with its runtime's layer profiler on.

    Profiling slows a graph down, so it gives only each component's share of the latency measured without it.
    """
    sensors = Sensors(gpu=backend.device != cpu_name())
    with sampled(sensors.watts) as watts:
        ms = interleaved_ms([(backend, size)], seconds)
    latency = percentiles(ms)
    shares = time_shares(profiled().layer_times(noise(size), min(len(ms), 30)), components) if profiled else None
    return {
        "params": sum(component.params for component in components),
        "gflops": sum(component.gflops[shape] for component in components),
        "components": [
            {
                "name": component.name,
                "params": component.params,
                "gflops": component.gflops[shape],
                "ms": shares[component.name] * latency["p50"] if shares else None,
            }
            for component in components
        ],
        "latency_ms": latency,
        "gpu_ms": percentiles(np.array(backend.gpu_ms(len(ms)))) if hasattr(backend, "gpu_ms") else None,
        **energy(watts, 1000 / float(ms.mean())),
        "runs": len(ms),
        "size": str(size),
        "device": backend.device,
        "backend": backend.name,
        "power_mode": sensors.power_mode(),
        "machine": describe_machine(),
        "versions": _versions(),
    }


def _versions() -> dict[str, str]:
    """Of the libraries that this process has used."""
    return {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}


def time_shares(layers: Sequence[tuple[str, float]], components: Sequence[Component]) -> dict[str, float]:
    """A layer that the runtime inserted, such as a change of layout, is charged to the component before it."""
    times: dict[str, list[float]] = defaultdict(list)
    for layer, ms in layers:
        times[layer].append(ms)
    totals, owner = {component.name: 0.0 for component in components}, components[0].name
    for layer, values in times.items():
        owner = next((component.name for component in components if component.node_prefix in layer), owner)
        totals[owner] += float(np.median(values))
    return {name: total / sum(totals.values()) for name, total in totals.items()}
