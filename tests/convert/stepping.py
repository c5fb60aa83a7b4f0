"""Runs the binary a few milliseconds at a time, so that a test can act at a chosen point without racing it."""

import contextlib
import os
import signal
import subprocess
import time

from conftest import BINARY

# Counted in pauses and not in seconds, so that a busy machine does not fail a test.
MOST_PAUSES = 30_000


@contextlib.contextmanager
def started(*args):
    """Yields the running process, and kills it on leaving."""
    command = [str(arg) for arg in (BINARY, *args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def pauses(process):
    """Yields again and again with the process frozen, until it ends."""
    for _ in range(MOST_PAUSES):
        os.kill(process.pid, signal.SIGSTOP)
        if os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code != os.CLD_STOPPED:
            return
        yield
        os.kill(process.pid, signal.SIGCONT)
        time.sleep(0.005)
    raise AssertionError("the process hangs")


@contextlib.contextmanager
def paused_when(reached, *args):
    """Yields the process, frozen at the first pause at which `reached()` holds. It is killed on leaving."""
    with started(*args) as process:
        assert any(reached() for _ in pauses(process)), f"it ended before the chosen point: {process.stderr.read()}"
        yield process


def let_finish(process, sending=None):
    """Thaws the process, with a signal waiting for it, and returns its exit code and stderr."""
    if sending:
        process.send_signal(sending)
    process.send_signal(signal.SIGCONT)
    _, stderr = process.communicate(timeout=300)
    assert "panicked" not in stderr, stderr
    return process.returncode, stderr
