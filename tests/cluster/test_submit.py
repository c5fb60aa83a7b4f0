"""`submit`: chains on a real Slurm, and the bodies of PBS's scripts run by a stand-in for `qsub`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import netCDF4
import pytest

from conftest import contents, refused, zarrplan, zarrplan_json
from convert.samples import OUT, is_published, maps, noise
from servers import web_server

from . import slurm
from .parts import MAPS, SERIES

AWKWARD = 'it\'s "$(touch ran)" `touch ran` é\\n\r\n#SBATCH --hold\n#PBS -h\n'
# Notes how it was called and prints an id as PBS does. It runs nothing.
QSUB = """#!{python}
import json, sys
script = open(sys.argv[-1]).read()
if "-q closed" in script and "#PBS -J" in script:
    sys.exit("qsub: Queue is not enabled")
with open("calls", "a+") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
    calls.seek(0)
    print(f"{{len(calls.readlines())}}{{'[]' if '#PBS -J' in script else ''}}.server")
"""


def profile(**keys):
    Path("site.yaml").write_text(json.dumps({"cluster": keys}))
    return "--config", Path("site.yaml").resolve()


@pytest.fixture
def qsub(tmp_path):
    (program := tmp_path / "bin/qsub").parent.mkdir()
    program.write_text(QSUB.format(python=sys.executable))
    program.chmod(0o755)
    return {"PATH": program.parent}


def test_a_chain_on_slurm_with_a_task_that_is_cancelled_and_run_again(archive, one_process):
    expected = one_process(archive, *SERIES)
    source, out = archive.rename(f"in {AWKWARD}"), Path(f"out {AWKWARD}")
    # Part 2 stalls, so that it is surely running when it is cancelled.
    stall = 'if [ "$SLURM_JOB_NAME$SLURM_ARRAY_TASK_ID" = zarrplan-parts2 ] && mkdir stalled; then sleep 600; fi'
    account = "it's #1 $x"
    site = profile(scheduler="slurm", queue="work", account=account, directives=["--comment=mine"], setup=[stall])
    with slurm.running() as cluster:
        report = zarrplan_json("submit", source, out, *SERIES, *site, "--parts", 4, env=cluster.env)
        jobs, folder = {job["name"]: job for job in report["jobs"]}, Path(report["jobs_dir"])
        assert list(jobs) == ["prepare", "spill", "parts", "finish"]
        slurm.wait_until((folder / "stalled").exists, lambda: f"{contents(folder)} {cluster.logs()}")
        task = f"{jobs['parts']['id']}_2"
        seen = cluster.run("squeue", "--noheader", "--jobs", task, "--format", "%a|%k|%c|%m|%l")
        assert seen == f"{account}|mine|{jobs['parts']['threads']}|{jobs['parts']['memory_bytes'] >> 20}M|10:00"
        cluster.run("scancel", task)
        cluster.drain()
        assert "part 2 of 4 is not done" in (folder / f"finish-{jobs['finish']['id']}.log").read_text()
        assert not is_published(out)

        again = cluster.run("sbatch", "--parsable", "--array=2", "parts.sh", cwd=folder)
        cluster.run("sbatch", f"--dependency=afterok:{again}", "finish.sh", cwd=folder)
        cluster.drain()
    assert contents(out) == expected
    assert not list(Path().rglob("ran"))


def run_body(script, index=None):
    """Runs a script as PBS would: from elsewhere, with the job's variables."""
    cores, memory = re.search(r"ncpus=(\d+):mem=(\d+mb)", script.read_text()).groups()
    job = {"PBS_JOBID": "1.server", "NCPUS": cores, "PBS_VMEM": memory, "PBS_JOBFS": str(Path("jobfs").resolve())}
    job |= {} if index is None else {"PBS_ARRAY_INDEX": str(index)}
    return subprocess.run(["bash", script], env=os.environ | job, cwd="/", capture_output=True, text=True)


@pytest.mark.parametrize(("flags", "count"), [(MAPS, 1), (SERIES, 4)])
def test_the_bodies_of_a_pbs_chain(archive, one_process, qsub, flags, count):
    flags = (*flags, "--attrs", json.dumps({"title": AWKWARD}))
    expected = one_process(archive, *flags)
    site = profile(account="ab12", queue="normal", time="01:30:00", max_running=2, directives=["#PBS -l storage=a+b"])
    (here := Path(AWKWARD)).mkdir()
    archive.rename(here / "-in")
    args = ("--scheduler=pbs", f"--parts={count}", f"--scratch={AWKWARD}", "--jobs-dir=../jobs", "-o", OUT, "--", "-in")
    zarrplan("submit", *flags, *site, *args, env=qsub, cwd=here)

    calls = [json.loads(line) for line in Path("jobs/calls").read_text().splitlines()]
    assert calls[:2] == [["prepare.sh"], ["-W", "depend=afterok:1.server", "spill.sh" if count > 1 else "parts.sh"]]
    last = "3[].server" if count > 1 else "2.server"
    assert calls[-1] == ["-W", f"depend=afterok:1.server,afterany:{last}", "finish.sh"]
    for *_, name in calls:
        script, is_array = Path("jobs", name).resolve(), count > 1 and name in ("spill.sh", "parts.sh")
        header = set(re.findall(r"(?m)^#PBS (.*)", script.read_text()))
        assert header >= {"-A ab12", "-q normal", "-l walltime=01:30:00", "-l storage=a+b"}
        assert ("-J 0-3%2" in header, "-h" in header) == (is_array, False)
        if is_array:
            assert "PBS_ARRAY_INDEX" in run_body(script).stderr
        for index in range(count) if is_array else [None]:
            done = run_body(script, index)
            assert done.returncode == 0, done.stderr
    assert contents(here / OUT) == expected
    assert not list(Path().rglob("ran"))


def test_submit_and_its_chain_read_the_headers_once(archive, one_process, qsub):
    with web_server(archive, query="sig=secret") as (address, seen):
        Path("list.txt").write_text("".join(f"{address}/{path.name}?sig=secret\n" for path in archive.iterdir()))
        zarrplan("submit", "@list.txt", OUT, *MAPS, "--scheduler=pbs", "--parts=1", "--jobs-dir=jobs", env=qsub)
        assert not any(b"secret" in data for data in contents("jobs").values())
        seen.clear()
        assert [run_body(Path(f"jobs/{name}.sh").resolve()).returncode for name in ("prepare", "parts")] == [0, 0]
    assert set(re.findall(r"(?i)range: bytes=(0-\d+)", "".join(seen))) == {"0-0"}, "a header was read again"
    zarrplan("finish", OUT)
    assert contents(OUT) == one_process(archive, *MAPS)


@pytest.mark.parametrize("change", ["rewritten", "removed", "scan damaged"])
def test_what_changes_while_a_chain_waits_is_scanned_again(archive, one_process, qsub, change):
    zarrplan("submit", archive, OUT, *MAPS, "--scheduler=pbs", "--parts=1", "--jobs-dir=jobs", env=qsub)
    if change == "rewritten":
        (maps("other", noise(161, 70, 110, seed=1), 8) / "00003.nc").replace(archive / "00003.nc")
    elif change == "removed":
        (archive / "00007.nc").unlink()
    else:
        Path("jobs/scan").write_bytes(Path("jobs/scan").read_bytes().replace(b"lon", b"lan"))
    for name in ("prepare", "parts", "finish"):
        done = run_body(Path(f"jobs/{name}.sh").resolve())
        assert done.returncode == 0, done.stderr
    assert contents(OUT) == one_process(archive, *MAPS)


def test_a_job_has_memory_for_the_codec_that_was_named(archive):
    def asked(codec):
        flags = ("--chunking=time:-1,lat:-1,lon:-1", "--compression", codec, "--threads=2", "--scheduler=pbs")
        return zarrplan_json("submit", archive, OUT, *flags, "--parts=2", "--dry-run")["memory_bytes"]

    assert asked("zstd:19") > asked("zstd:1") + 100 * 2**20


def test_a_dry_run_prints_the_scripts_and_writes_nothing(archive):
    args = ("submit", archive, OUT, *MAPS, "--scheduler", "slurm", "--parts", 3, "--dry-run")
    printed = zarrplan(*args, "--threads", 3, "--memory", "2GiB", env={"PATH": ""}).stdout
    assert re.findall(r"==> (\S+) <==", printed) == ["prepare.sh", "parts.sh", "finish.sh"]
    assert all(text in printed for text in ("--array=0-2", "--cpus-per-task=3", "--memory=2GiB", "--mem=2752M"))
    assert os.listdir() == ["archive"]


def test_memory_and_time_follow_the_schedule():
    with netCDF4.Dataset("unwritten.nc", "w") as file:
        for dim, length in {"time": 40_000, "lat": 1000, "lon": 1000}.items():
            file.createDimension(dim, length)
        file.createVariable("v", "f4", ("time", "lat", "lon"), chunksizes=(1, 1000, 1000))

    def asked(count, steps):
        flags = ("--chunking", f"time:{steps},lat:-1,lon:-1", "--compression", "zstd:1", "--threads", 1)
        report = zarrplan_json("submit", "unwritten.nc", OUT, *flags, "--scheduler=pbs", "--parts", count, "--dry-run")
        return report["jobs"][1]["time"], report["jobs"][1]["memory_bytes"]

    (long, small), (short, large) = asked(2, 1), asked(20, 40)
    assert (long, short) == ("01:14:00", "00:17:00")
    assert small < 2**29 < large


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({}, "--scheduler"),
        ({"scheduler": "pbs", "account": "a\ntouch ran"}, "account"),
        ({"scheduler": "slurm", "queue": 'a" --hold "'}, "queue"),
        ({"scheduler": "slurm", "time": "90"}, "HH:MM:SS"),
        ({"scheduler": "slurm", "directives": ["--hold\ntouch ran"]}, "directive"),
        ({"scheduler": "slurm", "directives": ["#PBS -q x"]}, "#SBATCH"),
    ],
)
def test_a_profile_that_cannot_stay_text_is_refused(keys, named):
    assert named in zarrplan("submit", "in.nc", OUT, "--parts", 2, *profile(**keys), code=2).stderr


def test_what_cannot_be_submitted_is_explained(archive, qsub):
    args = (OUT, "--scheduler", "pbs", "--parts", 2)
    refused("submit", archive, *args, env={"PATH": ""}, naming=["nothing was submitted", "qsub", "PATH"])
    refused("submit", archive, *args, "--queue=closed", env=qsub, naming=["1.server", "Queue is not enabled"])
    with web_server(archive, query="sig=hidden") as (address, _):
        message = refused("submit", f"{address}/00000.nc?sig=hidden", *args, env=qsub, naming=["@list.txt"])
    assert "hidden" not in message
