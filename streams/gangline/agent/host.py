"""What this machine has."""

import os
import platform
from pathlib import Path

import psutil

EMULATED_LABEL = "gangline.emulated"


def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if psutil.LINUX else str(psutil.boot_time())


def cpu_milli() -> int:
    return 1000 * (os.cpu_count() or 1)


def memory_mib() -> int:
    return psutil.virtual_memory().total >> 20


def labels() -> dict[str, str]:
    """Those that stock Kubernetes and MindCluster manifests select nodes by."""
    names = {"x86_64": ("amd64", "huawei-x86"), "aarch64": ("arm64", "huawei-arm")}
    keys = ("kubernetes.io/arch", "host-arch")
    return dict(zip(keys, names.get(platform.machine(), ()), strict=False))
