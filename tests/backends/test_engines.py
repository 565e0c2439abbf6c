"""What can be proved without a GPU. test_gpu.py runs the engines."""

import ast
import inspect
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest

from edgefish.core.backend import Scores
from edgefish.core.errors import EdgefishError
from edgefish.core.model_file import ModelFile
from edgefish.runtime.backends import choice, cuda, engines, tensor_rt
from edgefish.runtime.backends.graph import INPUT, OnnxGraph
from edgefish.runtime.backends.onnx_runtime import OnnxRuntimeBackend
from edgefish.runtime.loading import Loader
from tests.command import succeeds

trt = pytest.importorskip("tensorrt_rtx", reason="TensorRT-RTX has no build for this platform")
RTX_4060 = (8, 9)
ONLY_FOR_RTX = {"ComputeCapability", "num_compute_capabilities", "set_compute_capability", "REQUIRE_USER_ALLOCATION"}
ONLY_FOR_RTX |= {"DynamicShapesKernelSpecializationStrategy", "create_runtime_config"}


def is_engine(content):
    return content[1:4] == b"trt" and len(content) > 1_000_000


def test_an_export_for_an_rtx_4060_holds_a_real_engine(tank_run, tmp_path):
    options = "--int8", "--fp16", "--target", "rtx4060", "--size", 160, "--max-drop", 5
    succeeds("export", tank_run, *options, "--out", tmp_path / "m.edgefish")
    file = ModelFile(tmp_path / "m.edgefish")
    int8, fp16, fp32 = file.manifest.graphs_for("frame", "tensorrt")
    assert int8.engine.compute_capability == RTX_4060 and fp32.engine is None
    assert is_engine(file.read(int8.engine.file))
    assert is_engine(engines.build_engine(trt, OnnxGraph.read(file, fp16), RTX_4060))
    assert [graph.precision for graph in file.manifest.graphs_for("frame", "onnxruntime")] == ["fp32"]


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_the_two_pass_network_builds_into_a_real_engine(paper_model, precision):
    file = ModelFile(paper_model)
    (graph,) = (each for each in file.manifest.graphs_for("frame", "tensorrt") if each.precision == precision)
    assert is_engine(engines.build_engine(trt, OnnxGraph.read(file, graph), RTX_4060))


@pytest.fixture
def graph(tank_model):
    file = ModelFile(tank_model)
    return OnnxGraph.read(file, file.manifest.graphs_for("photo", "onnxruntime")[0])


def test_a_graph_that_tensorrt_cannot_take_is_an_error(graph):
    with pytest.raises(EdgefishError, match="TensorRT cannot"):
        engines.build_engine(trt, graph, RTX_4060)


def test_the_engine_cache_rebuilds_for_another_gpu_and_after_damage(graph, tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr(engines.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(engines, "build_engine", lambda *_, **__: built.append(b"%d" % len(built)) or built[-1])

    def engine(gpu, shipped=None):
        return engines.cached_engine(trt, graph, gpu, lambda content: None if content == b"old" else content, shipped)

    assert [engine("A", b"shipped"), engine("A", b"old"), engine("A"), engine("B")] == [b"shipped", b"0", b"0", b"1"]
    for path in tmp_path.rglob("*.engine"):
        path.write_bytes(path.read_bytes()[:-1])
    assert engine("A") == b"2"
    monkeypatch.setattr(trt, "__version__", "9.9.9")
    assert engine("A") == b"3"
    (tmp_path / "file").touch()
    monkeypatch.setattr(engines.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "file")
    assert engine("A") == b"4"  # though it cannot be cached


def test_a_tensorrt_that_does_not_load_leaves_the_cpu_and_says_why(tmp_path, monkeypatch, caplog):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(choice, "open_stream", lambda: None)
    caplog.set_level("INFO")
    assert choice.choose_backend("auto") == "onnxruntime" and "libnvdla_compiler.so" in caplog.text


@pytest.mark.parametrize(("capability", "backend"), [(RTX_4060, "tensorrt"), ((6, 1), "onnxruntime")])
def test_a_gpu_that_tensorrt_rtx_does_not_know_leaves_the_cpu(capability, backend, monkeypatch):
    monkeypatch.setattr(choice, "open_stream", lambda: mock.Mock(compute_capability=capability))
    assert choice.choose_backend("auto") == backend


@pytest.mark.parametrize(("shape", "faulty"), [("frame", 1), ("photo", 1), ("photo", 2)])
def test_the_references_go_through_the_batch_sizes_in_use(tank_model, shape, faulty, monkeypatch):
    def infer(pictures):
        maps, disease = cpu.infer(pictures)
        return Scores(maps * (min(len(pictures), 2) != faulty), disease)

    loader = Loader(ModelFile(tank_model), "onnxruntime")
    cpu, loader.backend = loader.open(shape), "tensorrt"
    loader.proven.clear()
    monkeypatch.setattr(loader, "graphs", lambda _: loader.file.manifest.graphs_for(shape, "onnxruntime"))
    monkeypatch.setattr(loader, "create", lambda *_: mock.Mock(infer=infer))
    with pytest.raises(EdgefishError, match="reference results"):
        loader.open(shape)


def attributes_used(*modules):
    nodes = (node for module in modules for node in ast.walk(ast.parse(inspect.getsource(module))))
    return {(ast.unparse(node.value).split(".")[-1], node.attr) for node in nodes if isinstance(node, ast.Attribute)}


def test_every_call_exists_in_the_real_bindings():
    from cuda.bindings import runtime

    owners = {"trt": trt, "_trt": trt, "builder": trt.Builder, "config": trt.IBuilderConfig, "parser": trt.OnnxParser}
    owners |= {"engine": trt.ICudaEngine, "context": trt.IExecutionContext, "profile": trt.IOptimizationProfile}
    owners |= {"_runtime": trt.Runtime, "timing_cache": trt.ITimingCache, "cuda": runtime, "_cuda": runtime}
    owners |= {"settings": trt.IRuntimeConfig, "_cache": trt.IRuntimeCache, "_engine": trt.ICudaEngine}
    used = {(owner, name) for owner, name in attributes_used(engines, tensor_rt, cuda) if owner in owners}
    assert len(used) > 30 and [pair for pair in used if not hasattr(owners[pair[0]], pair[1])] == []


@pytest.mark.parametrize(
    ("release", "python"), [("tensorrt-cu12-bindings==10.3.0", "3.10"), ("tensorrt-cu13-bindings==11.*", "3.14")]
)
def test_every_name_is_in_the_oldest_and_newest_tensorrt(release, python, tmp_path):
    """These cannot be imported without their libraries, but pybind11 keeps each name as a string."""
    download = sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--python-version", python, "-d", tmp_path
    subprocess.run([*download, release], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        binary = b"".join(wheel.read(name) for name in wheel.namelist() if name.endswith((".so", ".pyd")))
    owners = {"trt", "_trt", "builder", "config", "parser", "engine", "_engine", "context", "profile", "_runtime"}
    owners |= {"timing_cache", "BuilderFlag", "NetworkDefinitionCreationFlag"}
    used = {name for owner, name in attributes_used(engines, tensor_rt) if owner in owners and name[0] != "_"}
    missing = {name for name in used if name.encode() + b"\0" not in binary}
    unused = ONLY_FOR_RTX | ({"FP16"} if "==11" in release else set())  # that flag is set only before 10.12
    assert len(used) > 25 and missing <= unused and "set_compute_capability" in missing


class PretendGpu:
    """A Stream, an engine and its contexts in one, with work queued until `wait` as on a real stream."""

    gpu, compute_capability, handle, num_io_tensors = "pretend", RTX_4060, 1, 3
    get_tensor_name = staticmethod([INPUT, "maps", "disease"].__getitem__)
    current = staticmethod(nullcontext)

    def __init__(self, backend):
        self.backend, self.memory, self.queue = backend, [], []

    def buffer(self, shape, dtype):
        self.memory.append(np.zeros(shape, dtype))
        return cuda.Buffer(np.zeros(shape, dtype), len(self.memory) - 1)

    def upload(self, buffer):
        self.queue.append(lambda: np.copyto(self.memory[buffer.address], buffer.host))

    def download(self, buffer):
        self.queue.append(lambda: np.copyto(buffer.host, self.memory[buffer.address]))

    def elapsed_ms(self, enqueue):
        enqueue()
        steps = len(self.queue)
        self.wait()
        return steps

    def wait(self):
        while self.queue:
            self.queue.pop(0)()

    def captured(self, enqueue):
        enqueue()
        steps, self.queue = self.queue, []
        return lambda: self.queue.extend(steps)

    def create_execution_context(self, settings):
        return PretendContext(self)


class PretendContext:
    def __init__(self, gpu):
        self.gpu, self.tensors = gpu, {}

    def set_input_shape(self, name, shape):
        self.example = self.gpu.backend.infer(np.zeros(shape, np.uint8))
        return shape[0] <= engines.MAX_BATCH

    def get_tensor_shape(self, name):
        return getattr(self.example, name).shape

    def set_tensor_address(self, name, address):
        self.tensors[name] = self.gpu.memory[address]

    def execute_async_v3(self, stream):
        def run():
            self.tensors["maps"][:], self.tensors["disease"][:] = self.gpu.backend.infer(self.tensors[INPUT])

        self.gpu.queue.append(run)
        return True


def test_the_backend_orders_its_copies_and_splits_large_batches(graph, monkeypatch):
    cpu = OnnxRuntimeBackend(graph)
    gpu = PretendGpu(cpu)
    monkeypatch.setattr(tensor_rt, "cached_engine", lambda *_: gpu)
    monkeypatch.setattr(trt, "Runtime", lambda logger: type("Runtime", (), {"deserialize_cuda_engine": None}))
    monkeypatch.setattr(tensor_rt, "RtxKernels", mock.Mock())
    backend = tensor_rt.TensorRtBackend(trt, gpu, graph)
    batches = [
        np.random.default_rng(seed).integers(0, 256, graph.input_shape(n), np.uint8) for seed, n in enumerate((1, 1, 9))
    ]
    for pictures, found in zip(batches, [backend.infer(pictures) for pictures in batches], strict=True):
        np.testing.assert_array_equal(found.maps, cpu.infer(pictures).maps)
    assert backend.gpu_ms(2) == [4, 4]  # the events enclose the upload, the engine and both downloads
