"""What a job keeps of the environment that it was submitted from."""

from collections.abc import Mapping

# Enough to find the same programs and libraries, and nothing that is likely to be a secret.
_CARRIED = (
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
)


def carried(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in _CARRIED if name in environ}
