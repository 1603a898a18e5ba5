"""Deny devices to a cgroup of version 2, which takes a BPF program in place of a list."""

import ctypes
import errno
import os
import platform
import struct
from pathlib import Path

_SYSCALL = {"x86_64": 321, "aarch64": 280}
_LOAD_PROGRAM, _ATTACH_PROGRAM = 5, 8
_PROGRAM_TYPE, _ATTACH_TYPE, _ALLOW_MULTI = 15, 6, 2  # the types are both CGROUP_DEVICE
_LOAD_WORD, _AND, _SET, _SKIP_UNLESS, _RETURN = 0x61, 0x57, 0xB7, 0x55, 0x95
_RESULT, _REQUEST, _KIND, _MAJOR, _MINOR = range(5)  # registers
_CHARACTER_DEVICE = 2


def forbid(cgroup: Path, devices: list[tuple[int, int]]) -> None:
    """`devices` are character devices, by major and minor number."""
    steps = [
        _step(_LOAD_WORD, _KIND, source=_REQUEST, offset=0),
        _step(_AND, _KIND, 0xFFFF),
        _step(_LOAD_WORD, _MAJOR, source=_REQUEST, offset=4),
        _step(_LOAD_WORD, _MINOR, source=_REQUEST, offset=8),
    ]
    for major, minor in devices:
        steps += [
            _step(_SKIP_UNLESS, _KIND, _CHARACTER_DEVICE, offset=4),
            _step(_SKIP_UNLESS, _MAJOR, major, offset=3),
            _step(_SKIP_UNLESS, _MINOR, minor, offset=2),
            _step(_SET, _RESULT, 0),
            _step(_RETURN),
        ]
    steps += [_step(_SET, _RESULT, 1), _step(_RETURN)]
    code, licence = map(ctypes.create_string_buffer, (b"".join(steps), b"MIT"))
    addresses = map(ctypes.addressof, (code, licence))
    folder = os.open(cgroup, os.O_RDONLY)
    try:
        program = _bpf(_LOAD_PROGRAM, struct.pack("IIQQ", _PROGRAM_TYPE, len(steps), *addresses))
        try:
            _bpf(_ATTACH_PROGRAM, struct.pack("IIII", folder, program, _ATTACH_TYPE, _ALLOW_MULTI))
        finally:
            os.close(program)
    finally:
        os.close(folder)


def _step(code: int, register: int = 0, value: int = 0, source: int = 0, offset: int = 0) -> bytes:
    return struct.pack("BBhi", code, source << 4 | register, offset, value)


def _bpf(command: int, request: bytes) -> int:
    if (number := _SYSCALL.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, f"no device filter for {platform.machine()}")
    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, command, request, len(request))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
