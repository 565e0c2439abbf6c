"""`edgefish export`."""

from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import JsonFlag, OverwriteFlag, command, finish, note, percent, table
from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder from `edgefish train`.")],
    out: Annotated[Path, typer.Option(metavar="FILE.edgefish", help="The model file to write.")],
    int8: Annotated[bool, typer.Option("--int8", help="Add INT8 graphs.")] = False,
    fp16: Annotated[bool, typer.Option("--fp16", help="Add an FP16 graph for TensorRT.")] = False,
    target: Annotated[str | None, typer.Option(help="cpu, rtx4060 or jetson. Default: all of them.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The input size for camera frames.")] = None,
    max_drop: Annotated[float | None, typer.Option(metavar="POINTS", help="Accuracy to give up. Default: 1.")] = None,
    false_alarms: Annotated[
        float | None, typer.Option(metavar="RATE", help="Set the lesion threshold for this rate, such as 0.05.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A recipe. Options override it.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write one deployable file, with each graph checked against the run."""
    from edgefish.core.files import chosen_settings, validated
    from edgefish.export.config import ExportConfig

    options = {"int8": int8 or None, "fp16": fp16 or None, "target": target, "size": size, "max_drop": max_drop}
    settings = validated(
        ExportConfig, chosen_settings(config, options | {"false_alarms": false_alarms}), config or "options"
    )
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name, such as {out / 'model.edgefish'}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Add --overwrite, or choose another --out.")
    with importing_torch("Export"):
        from edgefish.bench.precisions import graph_speeds
        from edgefish.core.model_file import ModelFile
        from edgefish.export import exporter
        from edgefish.export.packing import standalone_bytes
        from edgefish.train.run_folder import RunFolder

    manifest, file = exporter.export(RunFolder(run), out, settings, note), ModelFile(out)
    speeds, key = graph_speeds(file), "accuracy" if manifest.spec.task == "classify" else "lesion_iou"
    graphs = [
        {
            **graph.model_dump(include={"file", "shape", "precision", "runtimes", "agreement", "float_layers"}),
            "bytes": standalone_bytes(file, graph),
            "ms": speeds.get(graph.file),
            key: graph.accuracy[key],
            f"float_{key}": manifest.float_accuracy[graph.shape][key],
            "engine": graph.engine and graph.engine.library,
        }
        for graph in manifest.graphs
    ]
    rows = [
        (
            row["file"].removesuffix(".onnx"),
            f"{row['bytes'] / 1e6:.1f}",
            row["ms"] and f"{row['ms']:.1f}",
            *map(percent, (row[key], row[f"float_{key}"], row["agreement"])),
            len(row["float_layers"]),
            row["engine"],
        )
        for row in graphs
    ]
    header = "graph", "ONNX MB", "ms on this CPU", f"val {key}", "in PyTorch", "agreement", "kept float", "engine"
    float_ms = {row["shape"]: row["ms"] for row in graphs if row["precision"] == "fp32"}
    lines = [table(header, rows)]
    if any(row["precision"] == "int8" and (row["ms"] or 0) >= float_ms[row["shape"]] for row in graphs):
        lines.append("INT8 does not pay on this CPU: it is no faster than float. Export without --int8 to run here.")
    lines.append(f"\nWrote {out} ({out.stat().st_size / 1e6:.1f} MB).")
    result = {"file": out, "bytes": out.stat().st_size, "target": manifest.target, "graphs": graphs}
    finish(result, as_json, lines, command("bench", out))
