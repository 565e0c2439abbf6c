"""Run on an NVIDIA GPU with:  pytest -m gpu

These need no TensorRT: the engine is a copy on the device, and the stream, buffers, graphs and events are real.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgefish.bench.sensors import Sensors
from edgefish.runtime.backends.cuda import BindingsStream
from edgefish.runtime.backends.graph import INPUT
from edgefish.runtime.backends.tensor_rt import Launch

runtime = pytest.importorskip("cuda.bindings.runtime")
pytestmark = pytest.mark.gpu
SHAPE = 2, 288, 512, 3


class Copier:
    """An engine and its context, whose output holds the bytes of its input."""

    num_io_tensors, get_tensor_name = 2, staticmethod([INPUT, "disease"].__getitem__)

    def __init__(self, waits):
        self.waits, self.addresses, self.runs = waits, {}, 0
        self.set_tensor_address = self.addresses.__setitem__

    def set_input_shape(self, name, shape):
        return True

    def get_tensor_shape(self, name):
        return 2, 3, 288, 128

    def execute_async_v3(self, stream):
        self.runs += 1
        kind = runtime.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        (status,) = runtime.cudaMemcpyAsync(
            self.addresses["disease"], self.addresses[INPUT], np.prod(SHAPE), kind, stream
        )
        return not int(runtime.cudaStreamSynchronize(stream)[0] if self.waits else status)


@pytest.mark.parametrize(("waits", "runs"), [(False, 2), (True, 22)], ids=["captured", "cannot be captured"])
def test_four_threads_each_get_their_own_pictures_back(waits, runs):
    def camera(seed):
        engine, stream, random = Copier(waits), BindingsStream(), np.random.default_rng(seed)
        launch = Launch(engine, engine, stream, SHAPE)
        batches = [random.integers(0, 256, SHAPE, np.uint8) for _ in range(20)]
        results = [launch.infer(pictures).disease for pictures in batches]
        assert [result.tobytes() for result in results] == [pictures.tobytes() for pictures in batches]
        assert engine.runs == runs and 0 < stream.elapsed_ms(launch.replay) < 1000

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(camera, range(4)))


def test_the_gpu_reports_its_temperature():
    assert 0 < Sensors(gpu=True).celsius() < 110
