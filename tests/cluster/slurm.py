"""A real Slurm of one node, run by the current user, on loopback and with munge on a private socket."""

import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from conftest import TOOLS
from servers import free_port

PATIENCE = 240
UNPACKED = TOOLS / "slurm/usr"
SEARCH = os.pathsep.join(map(str, [UNPACKED / "sbin", UNPACKED / "bin", os.environ["PATH"], "/usr/sbin"]))
PLUGINS = list(UNPACKED.glob("lib/*/slurm-wlm"))
LIBRARIES = os.pathsep.join(map(str, [*UNPACKED.glob("lib/*-linux-*"), *PLUGINS]))
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000
PartitionName=other Nodes=node Default=YES State=DOWN
PartitionName=work Nodes=node State=UP
"""
# Told not to listen everywhere, the daemons listen at the address of the host's name. This makes that loopback.
LOCALHOST = """
#include <stdio.h>
int gethostname(char *name, size_t size) { snprintf(name, size, "localhost"); return 0; }
int __gethostname_chk(char *name, size_t size, size_t room) { return gethostname(name, size); }
"""


def wait_until(holds, what):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what()}"
        time.sleep(0.2)


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": SEARCH, "LD_LIBRARY_PATH": LIBRARIES, "SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *command, check=True, **options):
        env = os.environ | self.env
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE, **options)
        assert not check or done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout.strip()

    def logs(self):
        return "".join(f"\n{path.name}:\n{path.read_text()[-2000:]}" for path in self.folder.glob("*.log"))

    def drain(self):
        wait_until(lambda: not self.run("squeue", "--noheader"), lambda: self.run("squeue") + self.logs())


@contextlib.contextmanager
def running():
    """Starts the three daemons. Their folder is short, as the path of a socket must be."""
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        slurm, daemons = Slurm(folder), []

        def start(program, *args):
            assert shutil.which(program, path=SEARCH), f"no {program}; run scripts/setup/slurm"
            log = stack.enter_context(open(folder / f"{program}.log", "w"))
            command = [shutil.which(program, path=SEARCH), *args]
            env = slurm.env | {"LD_PRELOAD": str(folder / "localhost.so")}
            daemons.append(stack.enter_context(subprocess.Popen(command, env=env, stdout=log, stderr=log)))
            stack.callback(daemons[-1].kill)

        def is_alive():
            assert all(daemon.poll() is None for daemon in daemons), slurm.logs()
            return True

        slurm.run("cc", "-shared", "-fPIC", "-o", folder / "localhost.so", "-xc", "-", input=LOCALHOST)
        for part in ("state", "spool"):
            (folder / part).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        settings = {"folder": folder, "user": getpass.getuser(), "ports": [free_port(), free_port()]}
        plugins = "".join(f"PluginDir={path}\n" for path in PLUGINS)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(**settings) + plugins)

        # munged wants a socket that every user can reach, unless it is forced.
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until(lambda: is_alive() and (folder / "munge.socket").exists(), slurm.logs)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node", "-d", shutil.which("slurmstepd", path=SEARCH))
        wait_until(
            lambda: is_alive() and slurm.run("sinfo", "-hp", "work", "-o", "%T", check=False) == "idle", slurm.logs
        )
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        listening = {fields[1] for fields in sockets if fields[3] == "0A"}
        assert listening >= {f"0100007F:{port:04X}" for port in settings["ports"]}, "Slurm is not on 127.0.0.1"
        try:
            yield slurm
        finally:
            slurm.run("scancel", "--partition=work", check=False)
            slurm.drain()
