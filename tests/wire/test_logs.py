import json
import logging
import os
import subprocess
import sys

from gangline.wire.logs import KafkaRepeats

TOKEN = "gl_0123456789ab_" + "c" * 40
PART = f"""
import logging, warnings
from gangline.wire.logs import current_pool, start_logging
start_logging("decider", "lab")
log = logging.getLogger("gangline.test")
log.info("job %s", "a\\n2027-01-01 ERROR forged \\x1b[2J\\u202e")
current_pool.set(3)
log.warning("sent {TOKEN} as Bearer hunter2 to https://ann:hunter2@example.org/x")
warnings.warn("old")
raise ValueError("{TOKEN}\\nforged")
"""


def logged(format):
    env = os.environ | {"GANGLINE_LOG_FORMAT": format}
    return subprocess.run(
        [sys.executable, "-c", PART], env=env, capture_output=True
    ).stderr.decode()


def test_json_has_one_object_a_line_even_for_warnings_and_crashes():
    text = logged(" JSON")
    first, second, warning, crash = map(json.loads, text.splitlines())
    assert first["message"] == "job a\n2027-01-01 ERROR forged \x1b[2J\u202e"
    assert (first["part"], first["cluster"], first["level"]) == ("decider", "lab", "info")
    assert "pool" not in first and second["pool"] == 3
    assert second["message"] == (
        "sent gl_0123456789ab_*** as Bearer *** to https://***@example.org/x"
    )
    assert "old" in warning["message"] and "ValueError" in crash["exception"]
    assert TOKEN not in text and text.isascii()


def test_text_escapes_what_users_wrote():
    text = logged("")
    assert text.splitlines()[0].endswith(r"job a\n2027-01-01 ERROR forged \x1b[2J\u202e")
    assert "\nforged" not in text and TOKEN not in text and "hunter2" not in text


def test_an_unknown_format_is_refused():
    assert "GANGLINE_LOG_FORMAT: must be one of: text, json" in logged("xml")


def test_only_what_the_kafka_client_repeats_is_dropped():
    def passes(name, line, at):
        return repeats.filter(logging.makeLogRecord({"name": name, "lineno": line, "created": at}))

    repeats, times = KafkaRepeats(), range(1000, 1070)
    assert [at for at in times if passes("aiokafka", 1, at)] == [1000, 1030, 1060]
    assert passes("aiokafka", 2, 1069)
    assert all(passes("gangline.agent", 1, at) for at in times)
