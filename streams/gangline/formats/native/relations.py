"""The keys that tie a job to other jobs, and to what the cluster has named."""

from typing import Any

from msgspec.structs import asdict

from gangline.formats import fields as f
from gangline.formats.native.ranges import range_text, ranges
from gangline.model.jobs import After, Array, JobSpec, Scaling, When
from gangline.model.units import parse_whole

_when = f.choice({each.value: each for each in When})


def take_relations(fields: f.Fields) -> dict[str, Any]:
    """As fields of a `JobSpec`."""
    return {
        "priority_class": fields.take("priority_class", f.word, None),
        "scaling": _take_scaling(fields),
        "after": _take_after(fields),
        "array": _take_array(fields),
        "held": fields.take("held", f.flag, False),
        "project": fields.take("project", f.word, ""),
        "reservation": fields.take("reservation", f.word, None),
    }


def _take_scaling(fields: f.Fields) -> Scaling | None:
    if (document := fields.take("scaling", f.mapping, None)) is None:
        return None
    given, before = fields.within("scaling", document), len(fields.problems)
    scaling = Scaling(
        given.need("family", f.word, ""),
        given.need("group", f.word, ""),
        given.need("stages", f.each(f.each_value(parse_whole)), []),
    )
    given.finish()
    return scaling if len(fields.problems) == before else None


def _take_after(fields: f.Fields) -> list[After]:
    after = []
    for index, item in enumerate(fields.take("after", f.each(lambda item: item), [])):
        given = fields.within(f"after[{index}]", item if isinstance(item, dict) else {"job": item})
        after.append(After(given.need("job", f.word, "x"), given.take("when", _when, When.SUCCESS)))
        given.finish()
    return after


def _take_array(fields: f.Fields) -> Array | None:
    is_given = fields.has("array")
    array = fields.take("array", _array, None)
    if (most := fields.take("max_running", parse_whole, None)) is None:
        return array
    if not is_given:
        fields.complain("max_running", "needs array")
    elif array and array.max_running not in (None, most):
        fields.complain("max_running", f"differs from the %{array.max_running} of array")
    return array and Array(array.indexes, most)


def _array(value: object) -> Array:
    indexes, limited, most = ",".join(f.words(value)).partition("%")
    return Array(ranges(indexes), parse_whole(most) if limited else None)


def relations_document(spec: JobSpec) -> dict[str, Any]:
    optional = {
        "priority_class": spec.priority_class,
        "scaling": spec.scaling and asdict(spec.scaling),
        "after": [{"job": each.job, "when": each.when.value} for each in spec.after],
        "array": spec.array and ",".join(map(range_text, spec.array.indexes)),
        "max_running": spec.array and spec.array.max_running,
        "held": spec.held,
        "project": spec.project,
        "reservation": spec.reservation,
    }
    return {key: value for key, value in optional.items() if value}
