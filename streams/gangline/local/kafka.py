"""Find Java, and fetch Apache Kafka by its Maven coordinates, once."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import filelock
import platformdirs

from gangline.model.base import Refused

VERSION = "4.3.1"
# Each "!" turns off that artifact's own version list: log4j's would swap in an older Kafka client.
COORDINATES = (
    f"org.apache.kafka:kafka_2.13:{VERSION}!+org.apache.logging.log4j:log4j-slf4j-impl:2.25.4!"
)
LEAST_JAVA = 17
_WITHOUT = "or pass --brokers to use a Kafka that you already have"
_FETCH = "import jgo, sys; print(*jgo.build(sys.argv[1]).all_jars, sep='\\n')"


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")
    advice = f"install Java {LEAST_JAVA} or later, {_WITHOUT}"
    if not java:
        raise Refused(f"Java was not found on PATH or in JAVA_HOME; {advice}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "((\d+)[^"]*)"', said)
    if not found or int(found[2]) < LEAST_JAVA:
        raise Refused(
            f"{java} is {f'Java {found[1]}' if found else 'not a working Java'}; {advice}"
        )
    return java


def find_jars() -> Path:
    """A folder that holds exactly the jars whose hashes this release recorded."""
    cache = Path(platformdirs.user_cache_dir("gangline"))
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"kafka-{VERSION}"
    with filelock.FileLock(cache / "kafka.lock"):
        if _hashes(list(folder.glob("*"))) != _recorded():
            jars = _download()
            if wrong := sorted(_hashes(jars) ^ _recorded()):
                raise Refused(
                    f"the download of Kafka is not as expected: {wrong[0].split()[1]} is missing"
                    " or has another hash; remove it from ~/.m2 and ~/.cache/jgo and try again"
                )
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for jar in jars:
                shutil.copyfile(jar, folder / jar.name)
    return folder


def _recorded() -> set[str]:
    return set(Path(__file__).with_name("kafka.sha256").read_text().splitlines())


def _hashes(jars: list[Path]) -> set[str]:
    return {f"{hashlib.sha256(jar.read_bytes()).hexdigest()}  {jar.name}" for jar in jars}


def _download() -> list[Path]:
    """In a child, so that this process can show progress and Ctrl-C ends it at once."""
    names = {line.split()[1] for line in _recorded()}
    print(f"Fetching Apache Kafka {VERSION} (45 MB, only this once)", file=sys.stderr, flush=True)
    repository = Path(os.environ.get("M2_REPO") or Path.home() / ".m2" / "repository")
    with tempfile.TemporaryFile("w+") as found, tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-P", "-c", _FETCH, COORDINATES]
        child, began = subprocess.Popen(command, stdout=found, stderr=errors), time.monotonic()
        try:
            while child.poll() is None:
                try:
                    child.wait(2)
                except subprocess.TimeoutExpired:
                    have = sum(jar.name in names for jar in repository.rglob("*.jar"))
                    progress = (
                        f"{have} of {len(names)} files after {time.monotonic() - began:.0f} s"
                    )
                    print(f"  {progress}", file=sys.stderr, flush=True)
        finally:
            child.kill()
        found.seek(0)
        errors.seek(0)
        if child.returncode:
            cause = (errors.read().strip().splitlines() or ["no reason was given"])[-1][:300]
            raise Refused(
                f"could not download Kafka from Maven Central: {cause}",
                f"Check the network and HTTPS_PROXY, {_WITHOUT}.",
            )
        return [Path(line) for line in found.read().splitlines()]
