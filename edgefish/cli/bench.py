"""`edgefish bench`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefish.cli.output import BackendOption, JsonFlag, check_plot_name, command, finish, percent, progress, table
from edgefish.core.errors import InputError, needs_extra
from edgefish.core.imports import importing_torch

LEVELS = "p50", "p95", "p99"
STAGES = "decode", "scale", "copy", "infer", "measure", "track", "inspect", "store"
SHORTEST_PASS = 10.0  # seconds, in which even `full` gives some frames


def bench(
    model: Annotated[str, typer.Argument(metavar="MODEL|VARIANT", help="A file, a run, or a name such as full.")],
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Default: the model's frame size.")] = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Also time the whole loop on this clip.")] = None,
    sustain: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=86400, help="Then keep working, to show throttling.")
    ] = 0,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw speed against accuracy.")] = None,
    against: Annotated[list[str] | None, typer.Option(metavar="FILE", help="Another model file to compare.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=256, help="Default: all cores.")] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to time the network.")] = 3.0,
    backend: BackendOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's size, FLOPs, latency and power, by component."""
    from edgefish.bench import sustained
    from edgefish.bench.precisions import speed_and_accuracy
    from edgefish.bench.sensors import Sensors
    from edgefish.cli import bench_targets
    from edgefish.core.machine import cpu_name
    from edgefish.core.model_file import ModelFile, model_path

    path = model_path(model)
    if (video or sustain) and not path.exists():
        raise InputError(f"--video and --sustain need a trained model, and {model} is no file or run folder.")
    if (plot or against) and not path.is_file():
        raise InputError(f"--plot and --against compare exported files, and {model} is none. Export it first.")
    for other in against or ():
        ModelFile(model_path(other))  # refuse it now, not after a long --sustain
    if plot:
        check_plot_name(plot)
        with needs_extra("train", "--plot"):
            from edgefish.bench.plot import draw_front
    if path.is_file() or path.suffix == ".edgefish":
        result = bench_targets.of_file(path, size, backend, threads, seconds)
    else:
        with importing_torch(f"{model} is not a .edgefish file. Measuring a variant or a run folder"):
            from edgefish.cli.bench_network import of_network
        result = of_network(model, size, backend, threads, seconds)
    lines, sensors = list(_network_lines(model, result)), Sensors(gpu=result["device"] != cpu_name())
    if path.is_dir() and backend == "onnxruntime":
        backend = "auto"  # a run folder's loop and sustained work are in PyTorch
    if video:
        result["video"] = bench_targets.of_loop(path, video, backend, threads, sensors)
        lines += _loop_lines(result["video"])
    if sustain:
        longest = max(SHORTEST_PASS, sustain / sustained.WINDOWS)
        work = bench_targets.steady_work(path, video, result["size"], backend, threads, longest)
        with progress("Seconds") as advance:
            result["sustained"] = sustained.sustain(work, sustain, sensors, advance)
        lines += ["\nSustained, in PyTorch:"] * path.is_dir()
        lines += _sustained_lines(result["sustained"])
    if plot or against:
        result["models"] = points = speed_and_accuracy([model, *(against or ())], backend, threads, seconds)
        rows = ((row["model"], row["precision"], row["size"], _two(row["ms"]), percent(row["score"])) for row in points)
        lines += ["", table(("model", "precision", "size", "ms", "validation score"), rows)]
    if plot:
        draw_front(points, result["device"], plot)
        lines.append(f"Wrote {plot}")
    following = command("predict", model, "PHOTOS", "--out", "predictions") if path.exists() else None
    finish(result, as_json, lines, following)


def _two(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def _levels(ms: dict[str, float]) -> str:
    return ", ".join(f"{level} {ms[level]:.2f} ms" for level in LEVELS)


def _power(figures: dict[str, Any]) -> str:
    if figures["watts"] is None:
        return "This device reports no power."
    return f"Power: {figures['watts']:.1f} W, or {figures['joules_per_frame']:.3f} J a frame."


def _network_lines(model: str, result: dict[str, Any]) -> Iterator[str]:
    mode = f" ({result['power_mode']})" if result["power_mode"] else ""
    yield f"{model} at {result['size']}: {result['backend']} on {result['device']}{mode}."
    yield ", ".join(f"{name} {version}" for name, version in result["versions"].items()) + "\n"
    rows = [*result["components"], {**result, "name": "total", "ms": result["latency_ms"]["p50"]}]
    cells = ((row["name"], f"{row['params']:,}", f"{row['gflops']:.3f}", _two(row["ms"])) for row in rows)
    yield table(("component", "parameters", "GFLOPs", "ms"), cells)
    yield "\nFLOPs are twice the multiply-adds of convolutions and matrix products, attention included."
    yield f"Latency over {result['runs']} runs: {_levels(result['latency_ms'])}. {_power(result)}"
    if result["gpu_ms"]:
        yield f"On the GPU alone, by CUDA events: {_levels(result['gpu_ms'])}."


def _loop_lines(loop: dict[str, Any]) -> Iterator[str]:
    rate = f"{loop['frames']} frames at {loop['fps']:.0f} a second"
    yield f"\nThe whole loop at {loop['size']} ({loop['backend']}): {rate}."
    yield "Its stages overlap.\n"
    stages = ((name, loop["stages"][name]) for name in STAGES if name in loop["stages"])
    rows = ((name, stage["count"], *(_two(stage[level]) for level in LEVELS)) for name, stage in stages)
    yield table(("stage", "calls", *(f"{level} ms" for level in LEVELS)), rows)
    yield f"\nFirst result after {loop['startup_seconds']:.2f} s. Peak memory {loop['peak_memory_mb']:.0f} MB."
    yield _power(loop)
    if limit := loop["limit"]:
        yield f"Bare decoding and inference allow {limit['fps']:.0f} a second: it reaches {loop['share_of_limit']:.0%}."


def _sustained_lines(sustained: dict[str, Any]) -> Iterator[str]:
    keys = "seconds", "fps", "watts", "celsius"
    yield "\n" + table(keys, ([_two(window[key]) for key in keys] for window in sustained["windows"]))
    verdict = (
        "It throttles, or something else took its time: check its cooling and power mode." * sustained["throttled"]
    )
    yield f"\nThe last third ran at {sustained['speed_kept']:.0%} of the first third's speed. {verdict}".rstrip()
