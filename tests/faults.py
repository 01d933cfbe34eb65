"""Helpers that run Python in a subprocess, optionally with a disk that fills up."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT

TIMEOUT_SECONDS = 300  # This is enough to compile the kernels on a busy machine.


def run_python(code, cwd=ROOT, before=(), **environment):
    """Run `code`, assert that it succeeds, and return its stdout. `before` is a prefix for the command line."""
    command = [*before, sys.executable, "-c", textwrap.dedent(code)]
    process = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (process.returncode, "Traceback" in process.stderr) == (0, False), process.stderr
    return process.stdout.strip()


def create_tmpfs_command(directory, size_bytes):
    """Return a command prefix that mounts a private tmpfs of `size_bytes` at `directory`."""
    script = f'mount -t tmpfs -o size={size_bytes} tmpfs "$0" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(directory)]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("cannot mount a tmpfs here")
    return command
