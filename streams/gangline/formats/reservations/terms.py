"""The `reservations` of a queue in a policy file."""

from typing import Any

from gangline.formats import fields as f
from gangline.formats.values import duration, nonzero_duration
from gangline.model.reservations import Terms
from gangline.model.units import format_duration


def parse_terms(value: object) -> Terms | None:
    """`true` allows them on the default terms."""
    plain = Terms()
    if not isinstance(value, dict):
        return plain if f.flag(value) else None
    fields = f.Fields(value, [])
    terms = Terms(
        fields.take("peak", _percent, plain.peak_percent),
        fields.take("average", _percent, plain.average_percent),
        fields.take("window", nonzero_duration, plain.window_ms),
        fields.take("step", nonzero_duration, plain.step_ms),
        fields.take("lend_after", duration, plain.lend_after_ms),
        fields.take("ahead", nonzero_duration, plain.ahead_ms),
        fields.take("shortest_period", nonzero_duration, plain.shortest_period_ms),
    )
    fields.finish()
    if fields.problems:
        raise ValueError("; ".join(map(str, fields.problems)))
    return terms


def terms_document(terms: Terms) -> dict[str, Any]:
    return {
        "peak": f"{terms.peak_percent:.10g}%",
        "average": f"{terms.average_percent:.10g}%",
        "window": format_duration(terms.window_ms),
        "step": format_duration(terms.step_ms),
        "lend_after": format_duration(terms.lend_after_ms),
        "ahead": format_duration(terms.ahead_ms),
        "shortest_period": format_duration(terms.shortest_period_ms),
    }


def _percent(value: object) -> float:
    # A bare 1 means all of it to some and a hundredth to others.
    if not f.word(value).endswith("%"):
        raise ValueError("must be a percentage, such as 25%")
    return round(100 * f.number(0, 1)(value), 9)
