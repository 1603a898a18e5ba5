"""A stopwatch that also tells for how long the API answered nobody else."""

import contextlib
import http.client
import sys
import threading
import time
from typing import NamedTuple
from urllib.parse import urlsplit

PROBE_EVERY_S = 0.02


class Timing(NamedTuple):
    kind: str
    label: str
    seconds: float
    stall: float
    problem: str | None


def connection_to(url):
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)


class Stopwatch:
    def __init__(self, url):
        self.timings, self._probe = [], connection_to(url)

    @contextlib.contextmanager
    def timing(self, kind, label):
        """What fails is noted, and the run goes on."""
        done, waits, problem = threading.Event(), [0.0], None
        prober = threading.Thread(target=self._keep_asking, args=(done, waits))
        prober.start()
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            problem = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        finally:
            seconds = time.monotonic() - began
            done.set()
            prober.join()
        self.timings.append(Timing(kind, label, seconds, max(waits), problem))
        print(f"{seconds:7.3f} {max(waits):7.3f}  {label}  {problem or ''}", file=sys.stderr)

    def _keep_asking(self, done, waits):
        with contextlib.closing(self._probe):
            while not done.wait(PROBE_EVERY_S):
                began = time.monotonic()
                self._probe.request("GET", "/healthz")
                self._probe.getresponse().read()
                waits.append(time.monotonic() - began)
