import pytest
import torch


@pytest.fixture
def eager_second_process(monkeypatch):
    """With two threads, even a short run starts one. The thread count is put back afterwards."""
    monkeypatch.setattr("edgefish.train.two_lanes.LEAST_FOR_A_PROCESS", 1)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
