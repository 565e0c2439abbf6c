import copy
import shutil

import numpy as np
import pytest
import safetensors.torch

from edgefish.core.backend import LESION, Scores
from edgefish.core.geometry import CELL, PAD_VALUE, Size
from edgefish.core.model_file import ModelFile
from edgefish.export.conditioning import apply_multipliers, balancing_multipliers
from edgefish.export.config import ExportConfig
from edgefish.export.lint import tensorrt_problems
from edgefish.export.precision import layers_by_weight, to_int8
from edgefish.export.shape import ShapeExport
from edgefish.export.stem import read_bytes_directly
from edgefish.runtime.backends.onnx_runtime import OnnxRuntimeBackend
from edgefish.train.run_folder import RunFolder
from tests.command import edgefish


def export_one_graph(run, folder):
    (folder / "run/recipe.toml").write_text('int8 = true\ntarget = "jetson"\nsize = "160x160"')
    return edgefish("export", run, "--config", folder / "run/recipe.toml", "--out", folder / "m.edgefish")


@pytest.fixture(scope="module")
def crops(tank_run):
    run = RunFolder(tank_run)
    return ShapeExport(run, run.network()[0], run.record().spec, "photo", ExportConfig(), print)


@pytest.fixture(scope="module")
def calibration(crops):
    return crops.calibrate()


def scores(crops, model, count=8):
    return OnnxRuntimeBackend(crops.runnable(model, "int8")).infer(np.concatenate(crops.gate.inputs[:count])).maps


def with_spike(tank_run, folder):
    """The same function in float, but one that INT8 cannot carry: channels far louder than the rest."""
    run = shutil.copytree(tank_run, folder / "run")
    state = safetensors.torch.load_file(run / "best.safetensors")
    state["decoder.2.fuse.0.weight"][:, :4] *= 1e-7
    for name in ("lateral.1.weight", "lateral.1.bias", "reduce.1.weight", "reduce.1.bias"):
        state[f"decoder.2.{name}"][:4] *= 1e7
    safetensors.torch.save_file(state, run / "best.safetensors")
    return run


def test_a_layer_that_collapses_is_found_and_kept_in_float(tank_run, tmp_path):
    result = export_one_graph(with_spike(tank_run, tmp_path), tmp_path)
    assert result.status == 0 and "with 0 of" in result.err
    reduced, full = ModelFile(tmp_path / "m.edgefish").manifest.graphs_for("photo", "tensorrt")
    assert any("decoder.2.fuse" in layer for layer in reduced.float_layers) and len(reduced.float_layers) < 25
    assert reduced.accuracy["lesion_iou"] > full.accuracy["lesion_iou"] - 0.0201 > 0.2


def test_a_collapse_that_cannot_be_mended_writes_nothing(tank_run, tmp_path, monkeypatch):
    monkeypatch.setattr("edgefish.export.repair.GROUPS", 2)  # half of the layers are then too few
    run = with_spike(tank_run, tmp_path)
    state = safetensors.torch.load_file(run / "best.safetensors")
    state["stages.0.0.conv.weight"][:, :4] *= 1e-7
    for part in ("weight", "bias"):
        state[f"stem.1.{part}"][:4] *= 1e7
    safetensors.torch.save_file(state, run / "best.safetensors")
    result = export_one_graph(run, tmp_path)
    assert result.status == 1 and "accuracy gate" in result.err and "--max-drop" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


class Altered:
    def __init__(self, backend, alter):
        self.infer = lambda pictures: Scores(*alter(*backend.infer(pictures)))


def one_disease_lost(maps, disease):
    disease[:, 0] = -50
    return maps, disease


def lesions_shrunk(maps, disease):
    maps[:, LESION] -= 6
    return maps, disease


@pytest.mark.parametrize(
    ("alter", "complaint"),
    [
        (one_disease_lost, "agrees with the float model on only"),
        (lambda maps, disease: (maps - np.float32([0, 20, 0])[:, None, None], disease), "the IoU of fish falls"),
        (lesions_shrunk, "lesion_iou falls"),
        (lambda maps, disease: (maps + 20, disease), "false alarms rise"),
        (lambda maps, disease: (maps * np.nan, disease), "not finite"),
    ],
)
def test_the_gate_sees_each_kind_of_damage(crops, alter, complaint):
    assert complaint in "; ".join(crops.gate.judge(Altered(crops.original, alter)).failures)


def test_the_gate_passes_the_network_itself(crops):
    assert crops.gate.judge(crops.original).failures == []


def test_a_small_drop_is_a_near_miss_only_while_nothing_else_is_wrong(crops):
    gate = copy.copy(crops.gate)
    for drop, near_miss in ((0.015, True), (0.025, False)):
        gate.accuracy = crops.gate.accuracy | {"lesion_iou": crops.gate.accuracy["lesion_iou"] + drop}
        verdict = gate.judge(crops.original)
        assert len(verdict.failures) == 1 and verdict.near_miss == near_miss
    assert not crops.gate.judge(Altered(crops.original, one_disease_lost)).near_miss


def test_balancing_keeps_the_float_result_and_lowers_the_int8_error(crops, calibration):
    expected, balanced = scores(crops, crops.model, None), copy.copy(crops)
    balanced.model = copy.deepcopy(crops.model)
    apply_multipliers(balanced.model, balancing_multipliers(crops.model, calibration))
    np.testing.assert_allclose(scores(crops, balanced.model, None), expected, atol=1e-3)
    # The padding's scores are never used. It is flat, so its rounding errors all fall one way, by chance.
    content = (np.concatenate(crops.gate.inputs)[:, None, ::CELL, ::CELL] != PAD_VALUE).any(-1)

    def error(model, calibration, runtime):
        return np.abs(scores(crops, to_int8(model, calibration, runtime, []), None) - expected).mean(where=content)

    recalibrated = balanced.calibrate()
    for runtime in ("onnxruntime", "tensorrt"):
        assert error(balanced.model, recalibrated, runtime) < error(crops.model, calibration, runtime), runtime


def rewritten_and_plain(shaped, calibration, monkeypatch, in_both=()):
    rewritten = to_int8(shaped.model, calibration, "onnxruntime", [])
    monkeypatch.setattr("edgefish.export.precision.CPU_REWRITES", in_both)
    plain = to_int8(shaped.model, calibration, "onnxruntime", [])
    np.testing.assert_array_equal(scores(shaped, rewritten), scores(shaped, plain))
    return rewritten, plain


def counts(models, operation):
    return [sum(node.op_type == operation for node in model.graph.node) for model in models]


def widened(model):
    return sum(node.op_type == "Conv" and "widen" in node.input[1] for node in model.graph.node)


def test_the_rewrites_for_the_cpu_change_no_result(crops, calibration, monkeypatch):
    both = rewritten_and_plain(crops, calibration, monkeypatch)
    assert counts(both, "Cast") == [0, 1] and counts(both, "Resize") == [1, 4] and counts(both, "MatMul") == [0, 6]
    assert [*map(widened, both)] == [3, 0]


def test_the_lint_rejects_a_graph_made_for_the_cpu(crops, calibration):
    problems = " ".join(tensorrt_problems(to_int8(crops.model, calibration, "onnxruntime", [])))
    assert all(problem in problems for problem in ("not signed INT8", "quantised bias", "reads uint8"))


@pytest.fixture(scope="module")
def two_passes(paper_run):
    run = RunFolder(paper_run)
    spec = run.record().spec.model_copy(update={"photo_size": Size(64, 32)})  # not the size that it learnt at
    return ShapeExport(run, run.network()[0], spec, "photo", ExportConfig(), print)


def test_the_two_pass_network_is_traced_truly_at_another_size(two_passes):
    traced = OnnxRuntimeBackend(two_passes.runnable(two_passes.model, "fp32"))
    for picture in two_passes.gate.inputs[:3]:
        np.testing.assert_allclose(traced.infer(picture).maps, two_passes.original.infer(picture).maps, atol=1e-2)


def test_the_rewrites_change_no_result_where_two_passes_share_their_layers(two_passes, monkeypatch):
    both = rewritten_and_plain(two_passes, two_passes.calibrate(), monkeypatch, [read_bytes_directly])
    assert counts(both, "MatMul")[0] == 0 and counts(both, "QAttention")[0] > 1 and widened(both[0])


@pytest.mark.parametrize("layer", ["fuse", "blocks.2.mlp"])
def test_layers_that_both_passes_share_go_to_float_together(two_passes, layer):
    model, calibration = two_passes.model, two_passes.calibrate()
    twins = next(each for each in layers_by_weight(model) if layer in each[0])
    one, both = (to_int8(model, calibration, "tensorrt", kept) for kept in (twins[:1], twins))
    assert len(twins) == 2 and tensorrt_problems(one) and not tensorrt_problems(both)


def test_a_threshold_at_which_a_graph_raises_too_many_false_alarms_gives_way(tank_run, tmp_path, monkeypatch):
    proven_graph = ShapeExport.proven_graph

    def noisy_at_first(self, *kind):
        graph, model = proven_graph(self, *kind)
        graph.accuracy["false_alarm_rate"] = 2.0 * (self.gate.spec.lesion_threshold == 0.5)
        return graph, model

    monkeypatch.setattr(ShapeExport, "proven_graph", noisy_at_first)
    monkeypatch.setattr("edgefish.export.exporter.thresholds_for", lambda *_: [0.5, 0.7, 0.9])
    edgefish("export", tank_run, "--size", 160, "--false-alarms", 0.1, "--out", tmp_path / "m.edgefish")
    assert ModelFile(tmp_path / "m.edgefish").manifest.spec.lesion_threshold == 0.7
