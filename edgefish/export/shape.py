"""One input shape on its way out: its float graph, its one calibration, and reduced graphs that pass its gate."""

from collections.abc import Collection
from functools import cache, cached_property

import onnx

from edgefish.core.backend import Backend
from edgefish.core.errors import EdgefishError
from edgefish.core.model_file import (
    Graph,
    Precision,
    Runtime,
)
from edgefish.core.parallel import Note
from edgefish.core.spec import ModelSpec, Shape
from edgefish.core.subsets import evenly_spaced
from edgefish.data.cache import kept_in
from edgefish.export.calibration import Calibration, calibrate
from edgefish.export.config import ExportConfig
from edgefish.export.gate import ENOUGH_DISEASED, Gate, Verdict
from edgefish.export.graph import trace
from edgefish.export.lint import tensorrt_problems
from edgefish.export.patterns import paint_patterns
from edgefish.export.pictures import network_input, pictures_for
from edgefish.export.precision import layers_by_weight, to_fp16, to_int8
from edgefish.export.references import References
from edgefish.export.repair import float_layer_choices
from edgefish.runtime.backends.choice import BACKENDS
from edgefish.runtime.backends.graph import OnnxGraph
from edgefish.runtime.backends.onnx_runtime import OnnxRuntimeBackend
from edgefish.train.backend import TorchBackend
from edgefish.train.networks import Network
from edgefish.train.plan import CALIBRATION_PICTURES
from edgefish.train.run_folder import RunFolder


class GateFailure(EdgefishError):
    """A graph is less accurate than the float network, even with its sensitive layers in float."""


class ShapeExport:
    def __init__(
        self, run: RunFolder, network: Network, spec: ModelSpec, shape: Shape, config: ExportConfig, note: Note
    ) -> None:
        self.shape, self.size, self.note = shape, spec.size(shape), note
        self.model, self.original = trace(network, self.size), TorchBackend(network)
        calibration, validation = (
            pictures_for(shape, kept_in(run.pictures(kind)), spec) for kind in ("calibration", "validation")
        )
        # Frames come before the photos that make up their number; photos and crops count alike.
        pool = calibration[:CALIBRATION_PICTURES] if shape == "frame" else calibration
        self._pictures = list(evenly_spaced(pool, CALIBRATION_PICTURES))
        self.gate = Gate(spec, self.size, self.original, validation, self._pictures, config.max_drop / 100)
        if config.reduced_graphs and spec.task == "segment" and not self.gate.judges_lesions:
            note(
                f"Fewer than {ENOUGH_DISEASED} validation pictures have lesions, so lesion IoU cannot be held to "
                "--max-drop. Agreement with the float model decides."
            )
        self._network, self._calibration = network, cache(self.calibrate)

    @cached_property
    def references(self) -> References:
        spec = self.gate.spec
        return References(paint_patterns(self._network, spec, self.size), spec, self.original)

    def calibrate(self) -> Calibration:
        return calibrate(self.model, (network_input(picture, self.size, self.gate.spec) for picture in self._pictures))

    def runnable(self, model: onnx.ModelProto, precision: Precision) -> OnnxGraph:
        return OnnxGraph(model.SerializeToString(), self.size, precision)

    def proven_graph(self, precision: Precision, runtime: Runtime) -> tuple[Graph, onnx.ModelProto]:
        def reduced(in_float: Collection[str]) -> onnx.ModelProto:
            if precision == "int8":
                return to_int8(self.model, self._calibration(), runtime, in_float)
            return to_fp16(self.model, in_float) if precision == "fp16" else self.model

        def backend(model: onnx.ModelProto) -> Backend:
            return OnnxRuntimeBackend(self.runnable(model, precision))

        name = f"{self.shape}.{precision}" + f".{runtime}" * (precision == "int8")
        layers = layers_by_weight(self.model)
        choices = float_layer_choices(layers, lambda kept: backend(reduced(kept)), self.original, self.gate.inputs)

        def accepted(model: onnx.ModelProto, verdict: Verdict, in_float: list[str]) -> tuple[Graph, onnx.ModelProto]:
            _check(model, runtime)
            if precision != "fp32":
                self.references.allow_for(backend(model))
            return Graph(
                file=f"{name}.onnx",
                shape=self.shape,
                precision=precision,
                runtimes=list(BACKENDS) if precision == "fp32" else [runtime],
                accuracy=verdict.accuracy,
                agreement=verdict.agreement,
                float_layers=in_float,
            ), model

        near_miss = None
        for in_float in [[]] if precision == "fp32" else choices:
            model = reduced(in_float)
            verdict = self.gate.judge(backend(model))
            if not verdict.failures:
                return accepted(model, verdict, in_float)
            near_miss = near_miss or ((model, verdict, in_float) if verdict.near_miss else None)
            share = f"{len(in_float)} of {sum(map(len, layers))}"
            self.note(f"{name} with {share} layers in float: {'; '.join(verdict.failures)}.")
        if near_miss:
            self.note(f"{name} is kept, though {near_miss[1].failures[0]}: so few validation pictures vary that much.")
            return accepted(*near_miss)
        raise GateFailure(
            f"The {precision} {self.shape} graph fails the accuracy gate: {'; '.join(verdict.failures)}. Nothing was "
            "written. Export at a higher precision, fine-tune with `edgefish train --init RUN --qat`, or accept a "
            "larger loss with --max-drop."
        )


def _check(model: onnx.ModelProto, runtime: Runtime) -> None:
    onnx.checker.check_model(model, full_check=True)
    if runtime == "tensorrt" and (problems := tensorrt_problems(model)):
        raise EdgefishError(
            f"The graph breaks TensorRT's rules, which is a bug in edgefish: {'; '.join(problems[:5])}."
        )
