"""Real Ray clusters on loopback, each node of which has one core."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from tilewright._ray import ON_LOOPBACK

pytest.importorskip("ray")

HEAD, SECOND = "127.0.0.2", "127.0.0.3"
LINES = [f"matmul m={m} n=48 k=32 dtype=f32 layout=nn" for m in (16, 24, 32, 40)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill_with_descendants(process):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for each in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()
    process.stdout.close()


class Cluster:
    """As docs/tuning.md starts one."""

    def __init__(self, stack):
        self.stack = stack
        # A socket's path must be short, which that of pytest's own folder is not.
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self.variables = (
            os.environ
            | ON_LOOPBACK
            | {
                "RAY_TMPDIR": folder,
                "TMPDIR": folder,
                # It has two nodes. Of the loopback addresses, Ray swaps only 127.0.0.1.
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": secrets.token_hex(),
                "PYTHONUNBUFFERED": "1",
                # So that a node's death is noticed in seconds, and not in half a minute.
                "RAY_health_check_period_ms": "500",
            }
        )
        port = free_port()
        self.address = f"{HEAD}:{port}"
        self.start_node(HEAD, "--head", f"--port={port}", "--include-dashboard=false")

    def start_node(self, host, *flags):
        common = f"--block --num-cpus=1 --num-gpus=0 --node-ip-address={host}"
        common += " --object-store-memory=100000000 --min-worker-port=0 --max-worker-port=0"
        node = subprocess.Popen(
            [Path(sys.executable).with_name("ray"), "start", *flags, *common.split()],
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.stack.callback(kill_with_descendants, node)
        output = ""
        while "Ray runtime started" not in output:
            line = node.stdout.readline()
            assert line, output
            output += line
        return node


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        cluster = Cluster(stack)
        cluster.second = cluster.start_node(SECOND, f"--address={cluster.address}")
        yield cluster


@pytest.fixture
def tune(command, cluster):
    (command.folder / "list.txt").write_text("\n".join(LINES))

    def start(flags):
        line = f"tune list.txt --ray {cluster.address} --json {flags}"
        return command.start(line, env=cluster.variables, preexec_fn=heed_ctrl_c)

    return start


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def read_until(process, text, count):
    """Gives the lines of the log that have the text."""
    found, log = [], ""
    while len(found) < count:
        line = process.stderr.readline()
        assert line, log
        log += line
        found += [line] if text in line else []
    return found


def winners(command):
    return {each["workload"]: each for each in command.objects("list") if each["best_us"]}


def test_two_nodes_share_a_list(command, tune):
    with tune("--trials 2") as driver:
        out, log = driver.communicate()
    assert driver.returncode == 0, log
    assert sorted(json.loads(line)["workload"] for line in out.splitlines()) == LINES
    assert len({line.split()[0] for line in log.splitlines() if " takes " in line}) == 2
    for record in winners(command).values():
        assert record["trials"] == 2
        assert record["card"].endswith(", 1 core")
    assert len(winners(command)) == len(LINES)


def test_a_driver_that_was_killed_resumes_and_ctrl_c_keeps_the_slices(command, tune):
    with tune("--trials 2") as driver:
        first = json.loads(driver.stdout.readline())["workload"]
        driver.kill()
    done = set(winners(command))
    assert first in done
    assert len(done) < len(LINES)

    with tune("--time 3600") as driver:
        taken = [line.split(" takes ")[1].strip() for line in read_until(driver, " takes ", 2)]
        driver.send_signal(signal.SIGINT)
        out, _ = driver.communicate()
    assert driver.returncode == -signal.SIGINT
    assert taken[0] not in done
    assert sorted(json.loads(line)["workload"] for line in out.splitlines()) == sorted(taken)
    assert done <= set(winners(command))


def test_a_member_that_is_frozen_is_lost(monkeypatch):
    from tilewright._ray import cluster

    now, answered = [0], []
    monkeypatch.setattr(cluster, "monotonic", lambda: now[0])
    monkeypatch.setattr(cluster.ray, "wait", lambda *_, **__: (answered, []))
    actor = cluster._Actor(Mock(), pinged=0)

    def is_frozen_at(seconds):
        now[0] = seconds
        return actor.is_frozen()

    assert [is_frozen_at(seconds) for seconds in (10, 60, 71)] == [False, False, True]
    answered.append(actor.ping)
    assert not is_frozen_at(500)


def test_with_a_node_stopped_part_way_every_workload_ends_with_a_winner(command, cluster, tune):
    """It comes last of the cluster's tests."""
    with tune("--trials 3") as driver:
        read_until(driver, " takes ", 2)
        kill_with_descendants(cluster.second)
        out, log = driver.communicate()
    assert driver.returncode == 0, log
    assert " is lost: " in log
    assert len(out.splitlines()) == len(LINES)
    assert {line: record["trials"] for line, record in winners(command).items()} == dict.fromkeys(
        LINES, 3
    )


def test_local_starts_a_cluster_whose_records_this_machine_loads(command):
    (tuned,) = command.objects(f"tune {LINES[0]} --ray local --trials 1")
    assert tuned["best_us"] > 0
    assert command.objects(f"run {LINES[0]}")[0]["origin"] == "tuned"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ray 127.0.0.1:{unused}", "no Ray cluster answers at 127.0.0.1"),
        ("--ray somewhere", "HOST:PORT, auto or local, not 'somewhere'"),
        ("--ray local --target sm_90", "with --ray, --target is"),
        ("--ray local --sample 1", "excludes"),
        ("--ray local --intrinsics warp9", "warp9"),
    ],
)
def test_a_bad_flag_is_named_and_creates_no_database(command, flags, cause):
    command.refuses(f"tune {LINES[0]} {flags.format(unused=free_port())}", cause)
    assert list(command.folder.iterdir()) == []
