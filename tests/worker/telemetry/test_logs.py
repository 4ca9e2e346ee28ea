import json
import subprocess
import sys

PROGRAM = """
import logging
from holue.telemetry.logs import set_up_logs
set_up_logs("info", as_json=True)
for name in ["kafka.coordinator"] * 500 + ["holue.pipeline"] * 2:
    logging.getLogger(name).warning("the coordinator is dead")
try:
    raise ValueError("a user's text")
except ValueError:
    logging.exception("it failed")
raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
"""


def test_kafkas_repeats_are_dropped_and_only_a_devices_error_is_quoted():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    *warnings, ours, devices = map(json.loads, said.splitlines())
    assert [each["logger"] for each in warnings] == [
        "kafka.coordinator",
        *["holue.pipeline"] * 2,
    ]
    assert "ValueError" in ours["exception"] and "a user's text" not in said
    assert devices["exception"].endswith("CUDA out of memory. Tried to allocate 2 GiB")
