"""HTML templates and their formats. Everything that is put into one is escaped."""

import base64
from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from edgefish.core.model_file import STARTER_CAUTION


def percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    return "<0.1%" if 0 < share < 0.0005 else f"{100 * share:.1f}%"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"


def written_date(day: date, year: bool = True) -> str:
    return f"{day.day} {day:%b}" + f" {day.year}" * year


_templates = Environment(
    loader=PackageLoader("edgefish.monitor"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["starter_caution"] = STARTER_CAUTION
_templates.filters |= {
    "percent": percent,
    "duration": duration,
    "date": written_date,
    "number": "{:,}".format,
    "jpeg": lambda data: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}",
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
