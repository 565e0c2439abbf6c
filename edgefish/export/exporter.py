"""`edgefish export`: from a run folder to one file whose every graph has passed the gate."""

from datetime import datetime, timezone
from pathlib import Path

from edgefish.core.classes import UNCERTAIN
from edgefish.core.errors import InputError, needs_extra
from edgefish.core.model_file import (
    INIT_WEIGHTS,
    Engine,
    Graph,
    Manifest,
    Precision,
    Runtime,
    references_name,
    write_model_file,
)
from edgefish.core.parallel import Note
from edgefish.core.spec import ModelSpec
from edgefish.core.version import __version__
from edgefish.data.cache import ZOOM, kept_in
from edgefish.export.conditioning import Multipliers, apply_multipliers, balancing_multipliers
from edgefish.export.config import BUILT_AHEAD, ExportConfig
from edgefish.export.costs import components, flops_by_node
from edgefish.export.packing import WeightStore
from edgefish.export.shape import GateFailure, ShapeExport
from edgefish.export.shortcuts import scale_shortcuts_apart
from edgefish.export.threshold import thresholds_for
from edgefish.runtime.backends.engines import build_engine, import_library, library_id
from edgefish.runtime.backends.graph import OnnxGraph
from edgefish.train.backend import torch_model
from edgefish.train.networks import Network, check_size
from edgefish.train.run_folder import RunFolder, RunRecord, weights_bytes

# Local paths, and what makes no sense without them.
PRIVATE_SETTINGS = {"init", "healthy", "weights", "teacher", "unlabelled", "flops", "qat", "hold_statistics"}

Contents = tuple[Manifest, dict[str, bytes]]


def export(run: RunFolder, out: Path, config: ExportConfig, note: Note = lambda message: None) -> Manifest:
    if config.fp16 and config.target == "cpu":
        raise InputError("FP16 is for GPUs, and makes a CPU no faster. Use --int8, or another --target.")
    if config.target in BUILT_AHEAD:
        with needs_extra("rtx", f"Building an engine for {config.target}"):
            import_library("tensorrt_rtx")
    spec = _exported_spec(run.record(), config, note)
    manifest, members = (_within_false_alarms if config.false_alarms else _contents)(run, spec, config, note)
    write_model_file(out, manifest, members)
    return manifest


def _within_false_alarms(run: RunFolder, spec: ModelSpec, config: ExportConfig, note: Note) -> Contents:
    """The threshold is chosen in float, and rounding may flag one healthy picture more."""
    rate = config.false_alarms
    assert rate
    for threshold in thresholds_for(torch_model(run.network()[0], spec), kept_in(run.pictures("validation")), rate):
        manifest, members = _contents(run, spec.model_copy(update={"lesion_threshold": threshold}), config, note)
        worst = max(graph.accuracy["false_alarm_rate"] or 0 for graph in manifest.graphs if graph.shape == "photo")
        # The gate also has crops of frames, so its rate in float may differ from the one that was chosen on.
        if worst <= max(rate, manifest.float_accuracy["photo"]["false_alarm_rate"] or 0):
            note(f"A lesion threshold of {threshold} keeps false alarms within {rate:.1%} on validation photos.")
            return manifest, members
        note(f"At a lesion threshold of {threshold}, rounding raises false alarms to {worst:.1%}.")
    raise GateFailure(f"No threshold keeps every photo graph within {rate:.1%} of false alarms. State a higher rate.")


def _contents(run: RunFolder, spec: ModelSpec, config: ExportConfig, note: Note) -> Contents:
    record, (network, fingerprint), store = run.record(), run.network(), WeightStore()
    members: dict[str, bytes] = {INIT_WEIGHTS: _half_weights(network)}
    graphs, flops, float_accuracy = [], {}, {}
    balance: Multipliers = {}
    lowest = "int8" if config.int8 else "fp16" if config.fp16 else "fp32"
    for shape in spec.shapes:
        note(f"Exporting the {shape} shape, {spec.size(shape)}.")
        shaped = ShapeExport(run, network, spec, shape, config, note)
        flops[shape], float_accuracy[shape] = flops_by_node(shaped.model.graph), shaped.gate.accuracy
        if config.int8:  # one balance for all shapes, so that they go on sharing weights
            scale_shortcuts_apart(shaped.model)
            balance = balance or balancing_multipliers(shaped.model, shaped.calibrate())
            apply_multipliers(shaped.model, balance)
        wanted: list[tuple[Precision, Runtime]] = [("fp32", "tensorrt"), *config.reduced_graphs]
        for precision, runtime in wanted:
            graph, model = shaped.proven_graph(precision, runtime)
            members[graph.file], graph.weights = store.pack(model, f"{precision}.weights")
            graphs.append(graph)
            if config.target in BUILT_AHEAD and precision == lowest:
                graph.engine, engine = _engine(graph, shaped.runnable(model, precision), BUILT_AHEAD[config.target])
                members[graph.engine.file] = engine
        members[references_name(shape)] = shaped.references.content()
    manifest = Manifest(
        name=config.name,
        spec=spec,
        target=config.target,
        fingerprint=fingerprint,
        graphs=graphs,
        components=components(network, flops),
        float_accuracy=float_accuracy,
        splits=record.splits,
        resplit=record.config.resplit,
        provenance={
            "edgefish_version": __version__,
            "exported": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "data": [path.name for path in record.data],
            "config": record.config.model_dump(mode="json", exclude=PRIVATE_SETTINGS)
            | {"size": record.spec.photo_size},
        },
    )
    return manifest, members | {name: bytes(content) for name, content in store.files.items()}


def _engine(graph: Graph, onnx_graph: OnnxGraph, capability: tuple[int, int]) -> tuple[Engine, bytes]:
    trt = import_library("tensorrt_rtx")
    engine = Engine(file=graph.file.replace(".onnx", ".engine"), library=library_id(trt), compute_capability=capability)
    return engine, build_engine(trt, onnx_graph, capability)


def _exported_spec(record: RunRecord, config: ExportConfig, note: Note) -> ModelSpec:
    """For a model with one shape, --size sets that shape."""
    spec, one_shape = record.spec, record.config.frame_size is None
    photo = config.photo_size or (config.size if one_shape else None) or spec.photo_size
    changes = {
        "photo_size": check_size(photo, record.config, spec),
        "frame_size": check_size(config.size or (photo if one_shape else spec.frame_size), record.config),
        "lesion_threshold": config.lesion_threshold or spec.lesion_threshold,
    }
    for key in ("false_alarms", "lesion_threshold", "naming_confidence"):
        if getattr(config, key) and not (spec.task == "segment" and spec.classes.diseases):
            raise InputError(f"This model outlines no lesions, so {key} does not apply. Leave it out.")
    if config.naming_confidence and not spec.disease_per_lesion:
        raise InputError("naming_confidence is for the compact segmenters. Remove it from the recipe.")
    if config.naming_confidence and UNCERTAIN in spec.classes.diseases:
        raise InputError(f"The run has a class '{UNCERTAIN}' of its own. Remove naming_confidence from the recipe.")
    exported = spec.model_copy(update=changes).naming_above(config.naming_confidence)
    if any(max(exported.size(shape)) > ZOOM[shape] * max(spec.size(shape)) for shape in exported.shapes):
        note("The run kept its pictures at less than this size, so check the file's scores with `edgefish eval`.")
    return exported


def _half_weights(network: Network) -> bytes:
    """For --init. Filters lose nothing that matters in half precision; BatchNorm's variances could overflow."""
    return weights_bytes(
        {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    )
