"""The segmentation paper's Table 6 (LPFA, CGLE and CFDR on and off), as a Markdown table.

    python benchmarks/ablation.py DATA --out runs/ablation --config train/ablation-edge.toml --seeds 2021 2022

Interrupted runs are resumed, and finished ones are only scored.
"""

import argparse
from itertools import combinations
from pathlib import Path

from tables import lead_cell, markdown

from edgefish.bench.comparison import over_seeds, resampled_segmentation
from edgefish.core.files import read_toml
from edgefish.core.parallel import no_progress
from edgefish.data.sample import groups_of
from edgefish.data.scoring import held_out, pixel_counts
from edgefish.train.backend import open_run
from edgefish.train.session import train

PARTS = ("lpfa", "cgle", "cfdr")
FIGURES = ("miou", "boundary_iou", "lesion_iou", "lesion_boundary_iou")


def scored_run(arguments, parts, seed):
    out = arguments.out / f"{'-'.join(parts) or 'base'}-{seed}"
    settings = read_toml(arguments.config) | {part: part in parts for part in PARTS} | {"seed": seed}
    train([arguments.data], out, settings, resume=True)
    model = open_run(out)
    samples = held_out(model, [arguments.data], "test", "group", (), print, no_progress)
    return resampled_segmentation(pixel_counts(model, samples), groups_of(samples), model.spec.classes), samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2021, 2022, 2023, 2024, 2025])
    arguments = parser.parse_args()

    base, rows = None, []
    for parts in (parts for count in range(len(PARTS) + 1) for parts in combinations(PARTS, count)):
        runs, samples = zip(*(scored_run(arguments, parts, seed) for seed in arguments.seeds), strict=True)
        base, scores = base or runs, over_seeds(runs)
        cells = [f"{100 * scores[key]['mean']:.1f} ± {100 * (scores[key]['std'] or 0):.1f}" for key in FIGURES]
        rows.append([" + ".join(parts).upper() or "none", *cells, lead_cell(runs, base, samples[0]) if parts else ""])
    print(markdown(["Parts", *FIGURES, "lesion_iou against none (95% interval)"], rows))


if __name__ == "__main__":
    main()
