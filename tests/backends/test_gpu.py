"""Run on an NVIDIA GPU with:  pytest -m gpu

On a device without the training extra, set EDGEFISH_MODEL to an exported file.
"""

import importlib.util
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from edgefish.core.agreement import LEAST_AGREEMENT, agreement
from edgefish.core.model_file import ModelFile, references_name
from edgefish.runtime.backends import cuda, engines
from edgefish.runtime.loading import Loader
from tests.command import succeeds

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not engines.installed_library(), reason="needs TensorRT")]


@pytest.fixture(scope="module")
def file(request):
    return ModelFile(Path(os.environ.get("EDGEFISH_MODEL") or request.getfixturevalue("tank_model")))


@pytest.mark.parametrize(("package", "stream"), [("cuda", cuda.BindingsStream), ("pycuda", cuda.PyCudaStream)])
def test_every_engine_gives_the_references_in_any_batch_on_any_thread(file, package, stream, monkeypatch):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    monkeypatch.setattr(cuda, "open_stream", stream)
    loader, spec = Loader(file, "tensorrt"), file.manifest.spec
    for shape in spec.shapes:
        references = np.load(io.BytesIO(file.read(references_name(shape))))
        for graph in loader.graphs(shape):
            backend = loader.create(graph, None)
            for count in (1, 2, 7, 1):
                order = np.arange(count) % len(references["pictures"])
                with ThreadPoolExecutor(1) as other_thread:
                    scores = other_thread.submit(backend.infer, references["pictures"][order]).result()
                assert agreement(spec, [references["expected"][order]], [scores]) >= LEAST_AGREEMENT, graph.file


def test_bench_uses_the_gpu_by_default(file):
    result = succeeds("bench", file.path, "--seconds", 1)
    assert result["backend"].startswith("tensorrt") and result["components"][0]["ms"] > 0
    assert 0 < result["gpu_ms"]["p50"] < 2 * result["latency_ms"]["p50"]
