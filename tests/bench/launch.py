"""Runs a command and writes its seconds and peak resident bytes to a file: launch.py REPORT COMMAND...

A child's peak starts at its parent's, so the benchmark, which holds arrays, measures through this small process.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
with open(report, "w") as file:
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=file)
sys.exit(os.waitstatus_to_exitcode(status))
