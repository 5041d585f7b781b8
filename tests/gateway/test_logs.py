import json
import subprocess
import sys

SCRIPT = """
import logging
from gateway.logs import set_up_logging
set_up_logging("test", "debug")
logging.getLogger("aiohttp").debug("a library's secret")
logging.getLogger("audit.some").debug("two\\nlines \\ud83d", extra={"fields": {"count": 2}})
logging.getLogger("asyncio").error("A task failed\\nfuture: a secret")
raise OSError("a secret in an error")
"""


def test_every_line_is_json_and_no_error_is_quoted():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    first, _, second = map(json.loads, output.splitlines())
    assert (first["level"], first["message"], first["count"]) == ("debug", "two\nlines ?", 2)
    assert (second["process"], second["error"]) == ("test", "OSError")
    assert "secret" not in output
