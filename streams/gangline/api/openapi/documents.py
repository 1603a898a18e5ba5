"""The schemas of jobs, policies and reservations."""

from datetime import UTC

from gangline.api.openapi.readers import Schema, schema_of_reader
from gangline.formats.native.jobs import take_job
from gangline.formats.policy import take_policy
from gangline.formats.reservations.definition import take_reservation
from gangline.formats.reservations.moments import Clock
from gangline.model.programs import Program

_TEXT: Schema = {"type": "string"}
_MAPPING: Schema = {"type": "object"}
_WORDS: Schema = {"type": ["array", "string"], "items": _TEXT}
_RANGES: Schema = {"type": ["array", "string"], "items": {"type": ["integer", "string"]}}
_QUOTA: Schema = {"type": ["object", "number", "string"], "examples": [16, "25%"]}
_MOMENT: Schema = {"type": "string", "examples": ["2030-01-31T09:00:00Z"]}

_JOB_SAMPLE = {
    "roles": {"NAME": {"alternatives": [{}]}},
    "alternatives": [{}],
    "scaling": {},
    "after": [{}],
    "ascend": {"inference": {}},
}
_JOB_KEYS = {
    **dict.fromkeys(["framework", "checkpoint_signal"], _TEXT),
    **dict.fromkeys(["on_warning", "subHealthyStrategy"], _TEXT),
    **dict.fromkeys(["array", "retry_on"], _RANGES),
    "mounts": {"type": "array", "items": {"type": ["string", "object"]}},
}
_POLICY_SAMPLE = {
    "products": {"NAME": {}},
    "queues": {"NAME": {}},
    "faults": {"frequency": [{}], "duration": [{}]},
}
_POLICY_KEYS = {
    **dict.fromkeys(["hold_after", "packing", "span", "release"], _TEXT),
    **dict.fromkeys(["priority_classes", "slicings", "reset_by_board"], _MAPPING),
    **dict.fromkeys(["devices", "nodes", "switches"], _MAPPING),
    **dict.fromkeys(["guarantee", "limit", "user_limit"], _QUOTA),
    "order": {"type": ["string", "object"]},
    "reservations": {"type": ["boolean", "object"]},
}
_RESERVATION_SAMPLES: list[object] = [{}, {"stages": [{}]}]
_RESERVATION_KEYS = {
    **dict.fromkeys(["from", "arrival", "until", "deadline"], _MOMENT),
    **dict.fromkeys(["every", "recurrence", "time_zone"], _TEXT),
    "maintenance": _WORDS,
}


def document_schemas() -> dict[str, Schema]:
    job = schema_of_reader(lambda fields: take_job(fields, Program([], "")), _JOB_SAMPLE, _JOB_KEYS)
    policy = schema_of_reader(take_policy, _POLICY_SAMPLE, _POLICY_KEYS)
    simple, staged = (
        schema_of_reader(
            lambda fields: take_reservation(fields, Clock(0, UTC)), sample, _RESERVATION_KEYS
        )
        for sample in _RESERVATION_SAMPLES
    )
    booking = staged | {"properties": simple["properties"] | staged["properties"]}
    change = {key: value for key, value in booking.items() if key != "required"}
    described = {
        "Job": (job, "The keys of a job file; docs/jobs.md explains them."),
        "Policy": (policy, "The keys of a policy file; docs/operating.md explains them."),
        "Reservation": (booking, "One size and time, or `stages`; see docs/reservations.md."),
        "ReservationChange": (change, "What is left out stays as it is."),
    }
    return {
        name: _with_nulls(schema) | {"description": about}
        for name, (schema, about) in described.items()
    }


def _with_nulls(schema: Schema) -> Schema:
    """A key whose value is null counts as left out."""
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _with_nulls(schema[key])
    if "properties" in schema:
        schema["properties"] = {
            key: _with_nulls(each if key in schema.get("required", ()) else _or_null(each))
            for key, each in schema["properties"].items()
        }
    return schema


def _or_null(schema: Schema) -> Schema:
    if (kinds := schema.get("type")) is None:
        return schema
    widened = schema | {"type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]}
    return widened | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})
