import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright as tw

COMMAND = Path(sys.executable).with_name("tilewright")
# JAX would take most of a GPU for itself.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture(autouse=True, scope="session")
def key_outside_of_home(tmp_path_factory):
    """Tuning makes one."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def database(tmp_path):
    return tw.Database(tmp_path / "tilewright.db")


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    if request.param == "cuda" and not tw.has_gpu():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def gpu():
    if not tw.has_gpu():
        pytest.skip("needs a GPU")


class Command:
    """Runs the installed command in the folder of the `database`."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, line, **keys):
        keys = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **keys}
        return subprocess.Popen([COMMAND, *line.split()], cwd=self.folder, text=True, **keys)

    def run(self, line, **keys):
        with self.start(line, **keys) as process:
            out, err = process.communicate()
        return subprocess.CompletedProcess(line, process.returncode, out, err)

    def objects(self, line):
        finished = self.run(f"{line} --json")
        assert finished.returncode == 0, finished.stderr
        return [json.loads(each) for each in finished.stdout.splitlines()]

    def refuses(self, line, cause):
        finished = self.run(line)
        assert (finished.returncode, finished.stdout) == (2, ""), finished.stderr
        assert cause in finished.stderr
        assert "Traceback" not in finished.stderr


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)
