"""A part's own log: one line for each entry, as text or as JSON."""

import json
import logging
import os
import re
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from gangline.model.base import Refused
from gangline.text import CONTROLS

FORMAT_VARIABLE = "GANGLINE_LOG_FORMAT"
REPEAT_AFTER_S = 30
# Set by a task that works for one pool. The tasks that it starts inherit it.
current_pool: ContextVar[int | None] = ContextVar("current_pool", default=None)

# No part logs a secret on purpose, but a library's error may quote a token or an address.
_SECRET = re.compile(r"(?<=\bgl_[0-9a-f]{12}_)\w+|(?<=\bBearer )[\w.~+/=-]+|(?<=://)[^\s/@]+(?=@)")


def start_logging(part: str, cluster: str | None = None) -> None:
    """To standard error, in the format that GANGLINE_LOG_FORMAT names."""
    formats = {"text": TextLines(), "json": JsonLines(part, cluster)}
    if (name := os.environ.get(FORMAT_VARIABLE, "").strip().lower() or "text") not in formats:
        raise Refused(f"{FORMAT_VARIABLE}: must be one of: {', '.join(formats)}")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formats[name])
    handler.addFilter(KafkaRepeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("gangline").setLevel(logging.INFO)
    # It warns of SASL without TLS at every connection, which on loopback is as intended.
    logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)
    sys.excepthook = lambda *error: logging.critical("the %s has crashed", part, exc_info=error)


class KafkaRepeats(logging.Filter):
    """Kafka's client says the same hundreds of times a second while a broker is down."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        place = record.pathname, record.lineno
        if 0 <= record.created - self._said_at.get(place, 0) < REPEAT_AFTER_S:
            return False
        self._said_at[place] = record.created
        return True


class TextLines(logging.Formatter):
    """Users' text can neither start a line of its own nor steer a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [
            f"{self.formatTime(record)} {record.levelname} {record.name}: {record.getMessage()}"
        ]
        if record.exc_info:
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(CONTROLS.sub(_escaped, _hidden(line)) for line in lines)


class JsonLines(logging.Formatter):
    def __init__(self, part: str, cluster: str | None) -> None:
        super().__init__()
        self._part, self._cluster = part, cluster

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "cluster": self._cluster,
            "part": self._part,
            "pool": current_pool.get(),
            "pid": record.process,
            "logger": record.name,
            "message": _hidden(record.getMessage()),
            "exception": record.exc_info and _hidden(self.formatException(record.exc_info)),
        }
        return json.dumps({key: value for key, value in entry.items() if value is not None})


def _hidden(text: str) -> str:
    return _SECRET.sub("***", text)


def _escaped(control: re.Match[str]) -> str:
    return control[0].encode("unicode_escape").decode()
