"""Wires a run folder or a bare variant to the measurements."""

from functools import partial
from pathlib import Path
from typing import Any

from edgefish.bench.components import measure
from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size
from edgefish.export.costs import components, flops_by_node
from edgefish.export.graph import trace
from edgefish.runtime.backends.graph import OnnxGraph
from edgefish.runtime.backends.onnx_runtime import OnnxRuntimeBackend
from edgefish.train.backend import TorchBackend, torch_device
from edgefish.train.config import VARIANTS, make_config
from edgefish.train.networks import build_network, check_size, make_spec
from edgefish.train.run_folder import RunFolder

PAPERS_DISEASES = 6


def of_network(name: str, size: str | None, backend: str, threads: int | None, seconds: float) -> dict[str, Any]:
    """The float graph in ONNX Runtime or, with backend cpu or cuda, the network in PyTorch."""
    device = None if backend in ("auto", "onnxruntime") else torch_device(backend)
    if (name not in VARIANTS and Path(name).is_dir()) or RunFolder(Path(name)).record_path.is_file():
        record, (network, _) = RunFolder(Path(name)).record(), RunFolder(Path(name)).network()
        wanted = check_size(Size.parse(size), record.config, record.spec) if size else record.spec.frame_size
    else:
        config = make_config({"model": name, **({"size": size, "frame_size": size} if size else {})}, "bench")
        count = PAPERS_DISEASES + (config.task == "classify")
        classes = ClassScheme(body="fish" if config.network == "edge" else None, diseases=tuple(map(str, range(count))))
        spec = make_spec(config, classes)
        network, wanted = build_network(config, spec).eval(), spec.frame_size
    traced = trace(network, wanted)
    costs = components(network, {"frame": flops_by_node(traced.graph)})
    if device:
        return measure(TorchBackend(network.to(device), threads), None, costs, "frame", wanted, seconds)
    opener = partial(OnnxRuntimeBackend, OnnxGraph(traced.SerializeToString(), wanted, "fp32"), threads)
    return measure(opener(), partial(opener, profile=True), costs, "frame", wanted, seconds)
