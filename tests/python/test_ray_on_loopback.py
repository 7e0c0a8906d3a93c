"""A head that listens on loopback alone, in a network namespace that has nothing else."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tilewright._ray import ON_LOOPBACK

pytest.importorskip("ray")

# The namespace of processes ends Ray's with the script.
ISOLATED = "unshare --map-root-user --net --pid --kill-child --mount-proc"
# Loopback gets a second address, which Ray takes for the machine's outer one.
NETWORK = """
ip link set lo up
ip address add 192.0.2.1/32 dev lo
ip route add default dev lo src 192.0.2.1
"""
TUNE = "matmul m=16 n=48 k=32 dtype=f32 --ray 127.0.0.1:6379 --trials 1 --json"


@pytest.fixture
def isolated(tmp_path):
    """Runs a script there."""
    line = [*ISOLATED.split(), "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*line, NETWORK]).returncode != 0:
        pytest.skip("needs a network namespace")
    # A socket's path must be short, which that of pytest's own folder is not.
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        }
        yield lambda script: subprocess.run(
            [*line, NETWORK + script], cwd=tmp_path, env=variables, capture_output=True, text=True
        )


def test_the_command_joins_it(isolated):
    variables = " ".join(f"{name}={value}" for name, value in ON_LOOPBACK.items())
    flags = "--include-dashboard=false --num-cpus=1 --num-gpus=0 --object-store-memory=100000000"
    finished = isolated(
        f"{variables} ray start --head --port=6379 {flags} >&2\ntilewright tune {TUNE}"
    )
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["best_us"] > 0


def test_a_server_that_never_answers_is_given_up(isolated, tmp_path):
    (tmp_path / "main.py").write_text(
        "import os, socket, sys\n"
        "from tilewright._ray import ON_LOOPBACK\n"
        "os.environ.update(ON_LOOPBACK)\n"
        "from tilewright import _command\n"
        "from tilewright._ray import session\n"
        "session._SECONDS_TO_JOIN = 1\n"
        "with socket.create_server(('127.0.0.1', 6379)):\n"
        "    sys.exit(_command.main())\n"
    )
    finished = isolated(f"python main.py tune {TUNE}")
    assert finished.returncode == 2
    assert "no head has answered in 1 s" in finished.stderr
    assert not (tmp_path / "tilewright.db").exists()


def test_only_a_head_that_no_other_machine_reaches_keeps_the_driver_on_loopback(isolated, tmp_path):
    (tmp_path / "main.py").write_text(
        "import os, socket\n"
        "from tilewright._ray.address import prepare_to_join\n"
        "for host in '0.0.0.0', '127.0.0.1':\n"
        "    with socket.create_server((host, 6379)):\n"
        "        prepare_to_join('localhost:6379')\n"
        "    print(os.getenv('RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER'))\n"
    )
    assert isolated("python main.py").stdout.split() == ["None", "0"]
