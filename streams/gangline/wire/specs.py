"""A job's spec as bytes. Most of its seventy fields are as in the jobs just before."""

from gangline.model.jobs import JobSpec, Role
from gangline.model.requests import AdminRequest, JobRequest, SubmitJob
from gangline.wire.codec import encode, format_of
from gangline.wire.pieces import Piece, array, string

_PROGRAM, _SHAPE = Piece(Role, end="replicas").recalled, Piece(Role, "replicas").recalled
_OPTIONS, _REQUEST = Piece(JobSpec, "queue").recalled, Piece(SubmitJob, end="spec").of


def spec_bytes(spec: JobSpec) -> bytes:
    roles = [_PROGRAM(role) + _SHAPE(role) for role in spec.roles]
    return string(spec.name) + array(roles) + _OPTIONS(spec)


def encode_request(request: JobRequest | AdminRequest) -> bytes:
    if type(request) is not SubmitJob:
        return encode(request)
    return format_of(SubmitJob).header + _REQUEST(request) + spec_bytes(request.spec)
