import pickle
import subprocess
import sys

import torch

from edgefish.core.geometry import Size
from edgefish.train.loader import load_batches
from tests.train.painted import painted

KILLED_RUN = """
import os, pickle, sys
from edgefish.train.loader import load_batches
pictures = pickle.load(sys.stdin.buffer)
batches = load_batches(pictures, list(pictures.keys(0)) * 9, 2, False)
print(len(next(batches).pictures), flush=True)
os._exit(9)
"""


def test_workers_make_the_same_batches_as_the_run_itself(tmp_path):
    pictures = painted(tmp_path, Size(128, 128), ["warp", "paste", "school", "water"])
    here, elsewhere = (list(load_batches(pictures, pictures.keys(0), workers, False)) for workers in (0, 2))
    assert len(here) == 2
    torch.testing.assert_close(elsewhere, here, atol=0, rtol=0)


def test_workers_end_with_a_killed_run(tmp_path):
    pictures = pickle.dumps(painted(tmp_path, Size(128, 128), []))
    # A worker that lived on would hold the pipe open.
    done = subprocess.run([sys.executable, "-c", KILLED_RUN], input=pictures, stdout=subprocess.PIPE, timeout=120)
    assert (done.returncode, int(done.stdout)) == (9, 8)
