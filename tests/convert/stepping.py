"""Runs the binary a few milliseconds at a time, so that a test can act at a chosen point without racing it."""

import contextlib
import os
import signal
import subprocess
import time

from conftest import BINARY

PATIENCE = 120


@contextlib.contextmanager
def paused_when(reached, *args):
    """Yields the process, frozen at the first pause at which `reached()` holds. It is killed on leaving."""
    command = [str(arg) for arg in (BINARY, *args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while True:
                os.kill(process.pid, signal.SIGSTOP)
                state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                assert state.si_code == os.CLD_STOPPED, f"it ended before the chosen point: {process.stderr.read()}"
                if reached():
                    break
                assert time.monotonic() < deadline, "it never reached the chosen point"
                os.kill(process.pid, signal.SIGCONT)
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


def let_finish(process, sending=None):
    """Thaws the process, with a signal waiting for it, and returns its exit code and stderr."""
    if sending:
        process.send_signal(sending)
    process.send_signal(signal.SIGCONT)
    _, stderr = process.communicate(timeout=PATIENCE)
    assert "panicked" not in stderr, stderr
    return process.returncode, stderr
