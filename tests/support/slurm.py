"""A private one-node Slurm cluster on the loopback interface, without accounting."""

import os
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "scancel", "sinfo", "squeue", "srun")


def why_no_slurm() -> str | None:
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        return f"Slurm is not installed: no {', '.join(missing)}"
    if os.geteuid() != 0:
        return "slurmd needs root to start jobs"
    # Slurm cannot be given an address to bind, only told to use that of the host's name.
    try:
        local = socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
    except OSError:
        local = False
    return None if local else "the host's name does not resolve to 127.0.0.1"


@contextmanager
def one_node_slurm(folder: Path, gpus: int = 0):
    """Yield the variables that clients need. `folder` holds sockets: keep its path short."""
    if reason := why_no_slurm():
        raise RuntimeError(reason)
    folder = folder.resolve()
    _configure(folder, gpus)
    conf, srun = str(folder / "slurm.conf"), folder / "bin/srun"
    # Snakemake's job step drops SLURM_CONF, and srun would then look for the site's cluster.
    srun.parent.mkdir()
    command = shlex.join(["env", f"SLURM_CONF={conf}", shutil.which("srun")])
    srun.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    srun.chmod(0o755)
    variables = {"SLURM_CONF": conf, "PATH": f"{srun.parent}{os.pathsep}{os.environ['PATH']}"}
    env = os.environ | variables

    def ask(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout.strip()

    def wait_for(what, condition):
        deadline = time.monotonic() + 30
        while not condition():
            if time.monotonic() > deadline:
                logs = "\n".join(log.read_text() for log in sorted(folder.glob("*.log")))
                raise TimeoutError(f"waited in vain for {what}\n{logs}")
            time.sleep(0.1)

    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        # --force, because munged otherwise refuses a socket in a folder closed to other users.
        files = ("socket", "key-file", "pid-file", "seed-file")
        start("munged", "--foreground", "--force", *(f"--{f}={folder}/munge.{f}" for f in files))
        wait_for("munged", (folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_for("an idle node", lambda: ask("sinfo", "-h", "-o", "%t") == "idle")
        try:
            yield variables
        finally:
            # Jobs would outlive slurmd.
            ask("scancel", "--partition=main")
            wait_for("jobs to end", lambda: not ask("squeue", "-h"))


def _configure(folder, gpus):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "munge.key-file").touch(mode=0o600)
    (folder / "munge.key-file").write_bytes(os.urandom(128))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = a.getsockname()[1], b.getsockname()[1]
    # Slurm drops a GPU that has no file; nothing opens it.
    for index in range(gpus):
        (folder / f"gpu{index}").touch()
    gres = "".join(f"Name=gpu File={folder}/gpu{index}\n" for index in range(gpus))
    (folder / "gres.conf").write_text(gres)
    hardware = subprocess.check_output(["slurmd", "-C"], text=True).splitlines()[0].split()[1:]
    (folder / "slurm.conf").write_text(f"""\
ClusterName=test
SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg={shutil.which("true")}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0
KillWait=2
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 {" ".join(hardware)} {f"Gres=gpu:{gpus}" if gpus else ""}
PartitionName=main Nodes=node Default=YES
""")
