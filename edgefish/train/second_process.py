"""A process that answers this one's requests, and ends with it.

It imports no PyTorch itself, so that it is ready for Ctrl-C before those seconds begin.
"""

import ctypes
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from edgefish.core.errors import EdgefishError
from edgefish.core.imports import importing_torch

Work = Callable[[Connection, ctypes.Array], None]  # answers each request on the pipe, with the shared memory


class SecondProcess:
    def __init__(self, work: Work, shared_floats: int) -> None:
        context = multiprocessing.get_context("spawn")
        # Not PyTorch's shared memory, which fails where /dev/shm is small, as in a container.
        self.memory = context.RawArray(ctypes.c_float, shared_floats)
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self.memory), daemon=True)
        self._process.start()
        far_end.close()
        self.answer()
        self.ask(pickle.dumps(work))  # sent as it is, every tensor in it would move to /dev/shm

    def ask(self, request: object) -> None:
        with _explained():
            self._pipe.send(request)

    def answer(self) -> Any:
        with _explained():
            # On Windows, the pipe outlives a process that dies as it starts.
            if self._pipe not in wait([self._pipe, self._process.sentinel]):
                raise EOFError
            answer = self._pipe.recv()
        if isinstance(answer, EdgefishError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise EdgefishError(
            "Training's second process has ended, perhaps for lack of memory. Free some, and add --resume."
        ) from None


def _serve(pipe: Connection, memory: ctypes.Array) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process answers it
    try:
        pipe.send(None)
        message = pipe.recv()
    except (EOFError, OSError):  # the first process was killed
        return
    with importing_torch("Training"):
        work = pickle.loads(message)
    del message  # it may hold a large teacher
    with suppress(EOFError, ConnectionError):
        try:
            work(pipe, memory)
        except EdgefishError as error:
            while True:  # it is the answer to whatever is asked next
                pipe.send(error)
                pipe.recv()
