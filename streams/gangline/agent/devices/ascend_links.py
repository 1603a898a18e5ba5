"""How an Ascend chip is reached from other hosts, which is what a rank table says of it."""

import contextlib
import ipaddress
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from gangline.agent.devices.driver import output_of

CONFIGURATION = Path("/etc/hccn.conf")
# What MindCluster gives the chips of inference cards, which have no network port.
NO_PORT = "127.0.0.1"
_TOOL = "hccn_tool"
_USUAL_TOOL = f"/usr/local/Ascend/driver/tools/{_TOOL}"


class Link(NamedTuple):
    address: str
    super_id: str
    super_pod: str


def address_of(physical: int) -> str:
    """From the file in which `hccn_tool` records it, since that tool is slow and may need root."""
    with contextlib.suppress(OSError, ValueError):
        return _address(rf"address_{physical}\s*=", CONFIGURATION.read_text())
    with contextlib.suppress(OSError, ValueError):
        tool = shutil.which(_TOOL) or _USUAL_TOOL
        return _address(r"ipaddr\s*:", output_of(tool, "-i", str(physical), "-ip", "-g"))
    return ""


def link_of(address: str, spod_info: str) -> Link:
    return Link(address, _value(r"SDID\s*:", spod_info), _value(r"Super Pod ID\s*:", spod_info))


def _address(key: str, text: str) -> str:
    if (address := ipaddress.ip_address(_value(key, text))).is_unspecified:
        raise ValueError("none is set")
    return str(address)


def _value(key: str, text: str) -> str:
    found = re.findall(rf"^\s*{key}[ \t]*(\S+)", text, re.MULTILINE | re.IGNORECASE)
    return found[-1] if found else ""
