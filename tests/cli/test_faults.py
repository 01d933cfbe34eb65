"""The command in a subprocess, with real signals, full disks and non-Unicode encodings."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.cli import lanczos
from tests.faults import TIMEOUT_SECONDS, create_tmpfs_command, run_python
from tests.support import DATASETS, ROOT, create_random_sparse

SMALL_MATRIX_PATH = DATASETS / "five_by_twelve.mtx"
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs process groups")


@contextmanager
def start_command(*arguments, program=("-m", "graphsvd"), **options):
    """Start the command as a terminal does: as the leader of a process group, with SIGINT enabled."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A child would inherit SIG_IGN.
    try:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT} | options
        process = subprocess.Popen([sys.executable, *program, *map(str, arguments)], start_new_session=True, **options)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    with process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_exit(process):
    """Return the exit status and the lines of stderr."""
    stderr_lines = process.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines()
    return process.returncode, [line for line in stderr_lines if not line.startswith("Compiling")]


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, wait_for_exit(process)
        time.sleep(0.02)


@contextmanager
def start_cluster_solve(directory, worker_count):
    """Yield the command's process and its workers during a solve that would take minutes."""
    graphsvd.Graph(sp.diags_array([1.0, 2, 1], offsets=[-1, 0, 1], shape=(50_000,) * 2)).save(directory / "slow.graph")
    options = (
        "--workers",
        worker_count,
        "--max-products",
        10**7,
        "--checkpoint",
        directory / "state",
        "-o",
        directory / "r.npz",
    )
    with start_command("svd", directory / "slow.graph", "-k", 5, *options) as process:
        wait_until((directory / "state").exists, process)
        yield process, psutil.Process(process.pid).children()


@requires_posix
def test_sigint_stops_local_workers_that_listen_on_one_loopback_port(tmp_path):
    with start_cluster_solve(tmp_path, 2) as (process, workers):
        for member in psutil.Process(process.pid), *workers:
            listening_addresses = [
                entry.laddr.ip for entry in member.net_connections() if entry.status == psutil.CONN_LISTEN
            ]
            assert listening_addresses == ["127.0.0.1"]
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_exit(process) == (130, ["graphsvd: interrupted"])
    assert [worker.is_running() for worker in workers] == [False, False]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["slow.graph", "state"]


@requires_posix
def test_command_exits_when_last_worker_dies(tmp_path):
    with start_cluster_solve(tmp_path, 1) as (process, (worker,)):
        worker.kill()
        assert wait_for_exit(process) == (1, ["graphsvd: every worker has died, perhaps for want of memory"])


@requires_posix
def test_workers_do_not_outlive_a_killed_command(tmp_path):
    graphsvd.Graph(np.eye(3)).save(tmp_path / "a.graph")
    with start_command("svd", tmp_path / "a.graph", "-k", 1, "--workers", 1) as process:
        wait_until(psutil.Process(process.pid).children, process)
        process.kill()
        assert wait_for_exit(process) == (-signal.SIGKILL, [])  # This returns once the worker has closed stderr too.


# This script replaces `info` with a command that blocks in the middle of a write. It prints a line when it is ready.
BLOCKED_WRITER_SCRIPT = """
import ctypes, signal, sys, threading, time
from graphsvd import cli
from graphsvd.cli import info
from graphsvd.storage import atomic

def block():
    print(flush=True)
    time.sleep(600)

def block_with_pending_signal():
    # A signal that another thread receives stays pending, like one that arrives just before the system call.
    def signal_this_thread():
        time.sleep(0.2)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    threading.Thread(target=signal_this_thread).start()
    time.sleep(600)

def replace_exception():
    try:
        block()
    except KeyboardInterrupt:
        raise RuntimeError("Query interrupted") from None

def discard_exception():
    ctypes.CFUNCTYPE(None)(block)()
    time.sleep(600)

def write_output(**_):
    with atomic.write_atomically(sys.argv[2]) as temporary_path:
        temporary_path.write_text("partial")
        {}()

info.info.callback = write_output
cli.main()
"""


@requires_posix
@pytest.mark.parametrize(
    ("function_name", "signal_name", "expected"),
    [
        ("block", "SIGTERM", (143, ["graphsvd: terminated"])),
        ("block_with_pending_signal", None, (143, ["graphsvd: terminated"])),
        ("replace_exception", "SIGINT", (130, ["graphsvd: interrupted"])),
        ("discard_exception", "SIGINT", (130, ["graphsvd: interrupted"])),
    ],
)
def test_signal_prints_one_line_and_leaves_no_file(tmp_path, function_name, signal_name, expected):
    script = BLOCKED_WRITER_SCRIPT.format(function_name)
    with start_command("info", tmp_path / "output", program=("-c", script)) as process:
        if signal_name:
            process.stdout.readline()
            os.killpg(process.pid, getattr(signal, signal_name))
        assert wait_for_exit(process) == expected
    assert not list(tmp_path.iterdir())


def test_full_disk_error_names_output_and_leaves_no_file(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    sp.save_npz(tmp_path / "a.npz", create_random_sparse((3000, 2000)))
    code = """
        import contextlib, os, sys
        from graphsvd.cli import main

        os.chdir(os.environ["DISK"])
        for line in os.environ["COMMANDS"].splitlines():
            with contextlib.redirect_stdout(None), contextlib.redirect_stderr(sys.__stdout__):
                try:
                    main(line.split())
                except SystemExit as exit_request:
                    print(exit_request.code, os.listdir(), file=sys.stderr)
    """
    lines = [
        f"svd ../a.npz -k 4 --its 0 --method randomized -o x.{suffix}" for suffix in ("npz", "csv", "parquet", "mtx")
    ]
    lines += [f"convert ../a.npz x.{suffix}" for suffix in ("graph", "mtx.gz", "npz")]
    stdout = run_python(
        code, before=create_tmpfs_command(disk, 32768), DISK=str(disk), COMMANDS="\n".join(lines), PYTHONPATH=str(ROOT)
    )
    names = "x.npz", "x.U.csv", "x.U.parquet", "x.U.mtx", "x.graph", "x.mtx.gz", "x.npz"
    assert [line for line in stdout.splitlines() if not line.startswith("Compiling")] == [
        line for name in names for line in (f"graphsvd: cannot write {name}: No space left on device", "2 []")
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_unwritable_stdout_prints_one_line():
    with open("/dev/full", "w") as full, start_command("--help", stdout=full) as process:  # noqa: PTH123
        assert wait_for_exit(process) == (1, ["graphsvd: No space left on device"])


def test_unencodable_characters_are_escaped():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with start_command("lanczos", "--help", env=environment, encoding="cp1252") as process:
        assert "A\\u1d34A" in process.stdout.read()
        assert wait_for_exit(process) == (0, [])


def test_error_message_escapes_control_characters(run_command):
    status, _, stderr = run_command("info", "no\x1b[2Jfile")
    assert (status, "no\\x1b[2Jfile" in stderr, "\x1b" in stderr) == (2, True, False)


def test_eof_error_is_not_reported_as_interrupt(run_command, monkeypatch):
    monkeypatch.setattr(lanczos.lanczos, "callback", lambda **_: np.load(os.devnull))
    with pytest.raises(EOFError):
        run_command("lanczos", SMALL_MATRIX_PATH)
