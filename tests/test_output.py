import json
import os
import subprocess
import sys

PROGRAM = r"""
from tallyward.cli._process import execute, out

async def command():
    out('{"city": "S\xe3o Paulo \U0001f6eb"}')

execute(command())
"""


def test_a_printed_value_is_still_json_where_only_ascii_can_be_written():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, timeout=60)
    assert json.loads(done.stdout.decode("ascii")) == {"city": "São Paulo 🛫"}
