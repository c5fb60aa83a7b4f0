"""Runs a command and writes its seconds, peak resident bytes and CPU seconds to a file: launch.py REPORT COMMAND...

A child's peak starts at its parent's, so the benchmark, which holds arrays, measures through this small process.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
cpu = usage.ru_utime + usage.ru_stime
with open(report, "w") as file:
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), cpu, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
