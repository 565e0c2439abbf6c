"""Markdown tables, as the docs hold them."""

from edgefish.bench.comparison import count_telling, paired_bootstrap
from edgefish.core.metrics import lesion_iou_interval, summarise


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def accuracy_header():
    return ["Lesion IoU (95% interval)", "Lesion Boundary IoU", "Body IoU", "Diseased found", "Healthy flagged"]


def accuracy_cells(counts, groups, spec):
    scores, (low, high) = (
        summarise(counts, spec.classes, spec.min_lesion_share),
        lesion_iou_interval(counts, groups, spec.classes),
    )
    rates = ("sensitivity", "diseased_images"), ("false_alarm_rate", "healthy_images")
    return [
        f"{100 * scores['lesion_iou']:.1f} ({100 * low:.0f}-{100 * high:.0f})",
        *(f"{100 * scores[key]:.1f}" for key in ("lesion_boundary_iou", "body_iou")),
        *(f"{round(scores[rate] * scores[count])} of {scores[count]}" for rate, count in rates),
    ]


def lead_cell(runs, others, samples):
    """In lesion IoU. As in `edgefish compare`, too few diseased pictures give no interval."""
    lead = paired_bootstrap(runs, others, count_telling(samples))["lesion_iou"]
    ends = " to ".join(f"{100 * end:+.1f}" for end in lead["interval"] or ())
    return f"{100 * lead['difference']:+.1f}" + f" ({ends})" * bool(ends)
