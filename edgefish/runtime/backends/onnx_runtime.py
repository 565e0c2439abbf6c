"""The CPU backend of the base install."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from edgefish.core.backend import Scores
from edgefish.core.machine import cpu_name
from edgefish.runtime.backends.graph import BATCH, INPUT, OnnxGraph, joined


class OnnxRuntimeBackend:
    """`infer` keeps no state, since the loader may give one of these to several threads."""

    def __init__(self, graph: OnnxGraph, threads: int | None = None, profile: bool = False) -> None:
        self.name, self.device = f"onnxruntime {graph.precision}", cpu_name()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # One picture at a time stays in the cache, and lets every shape fold to a constant.
        options.add_free_dimension_override_by_name(BATCH, 1)
        # Between runs the cores belong to decoding and measuring.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if profile:
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(tempfile.gettempdir(), "edgefish-profile"))
        # This fusion comes before the INT8 one, and would turn quantised matrix products back into float.
        disabled = ["MatMulAddFusion"] if graph.precision == "int8" else []
        open_session = partial(
            onnxruntime.InferenceSession,
            sess_options=options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=disabled,
        )
        if hasattr(options, "add_external_initializers_from_files_in_memory"):
            contents = list(graph.weights.values())
            if contents:
                options.add_external_initializers_from_files_in_memory(
                    list(graph.weights), contents, [*map(len, contents)]
                )
            self._session = open_session(graph.content)
        else:  # 1.23, the last release for JetPack 6's Python
            with graph.on_disk() as path:
                self._session = open_session(path)
        self._outputs = [output.name for output in self._session.get_outputs()]

    def infer(self, pictures: np.ndarray) -> Scores:
        results = (self._session.run(self._outputs, {INPUT: picture[None]}) for picture in pictures)
        return joined([Scores.of(dict(zip(self._outputs, result, strict=True))) for result in results])

    def layer_times(self, pictures: np.ndarray, runs: int) -> list[tuple[str, float]]:
        for _ in range(runs):
            self.infer(pictures)
        trace = Path(self._session.end_profiling())
        events = json.loads(trace.read_bytes())
        trace.unlink()
        return [(event["name"], event["dur"] / 1000) for event in events if event["cat"] == "Node"]
