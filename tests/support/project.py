"""A user's folder in which the real commands run."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pandas as pd
import psutil
import yaml

ROOT = Path(__file__).parents[2]
TOY = str(Path(__file__).with_name("toy.py"))
# Tests judge no speed, so they need neither long samples nor a GPU of their own.
QUICK = {"rounds": 1, "min_sample_seconds": 0, "control": False, "allow_busy_gpu": True}


def default_config(**changes):
    """With one workload of the default set, unless `changes` selects others."""
    shipped = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    return shipped | {"workloads": ["currents"]} | changes


def toy(arms, case=(), **options):
    section = {"file": TOY, "arms": arms, "cases": [{"size": [33, 64], **dict(case)}]}
    return {**QUICK, "device": "cpu", "toy": section, **options}


class Project:
    def __init__(self, folder, code=ROOT):
        folder.mkdir(exist_ok=True)
        self.folder, self.python = folder, sys.executable
        path = [str(code / "kernels"), str(code / "workflow"), os.environ.get("PYTHONPATH")]
        self.variables = {"PYTHONPATH": os.pathsep.join(filter(None, path))}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def fusebench(self, config, *arguments):
        return finished(self.start(config, *arguments))

    def start(self, config, *arguments):
        self.write("my config.yaml", yaml.safe_dump(config, sort_keys=False))
        return self.module("fusebench", "run", "my config.yaml", *arguments)

    def module(self, *command):
        return self.interpret("-m", *command)

    def interpret(self, *arguments):
        return subprocess.Popen(
            [self.python, "-P", *arguments],
            cwd=self.folder,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def git(self, *arguments):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.folder, text=True)

    def table(self, name, out="."):
        return pd.read_parquet(self.folder / out / f"reports/latest/{name}.parquet")

    def text(self, name, out="."):
        return (self.folder / out / "reports/latest" / name).read_text()

    def provenance(self):
        return json.loads(self.text("provenance.json"))

    def runs(self, out="."):
        return sorted((self.folder / out / "reports").glob("2*"))


def finished(process):
    try:
        output, _ = process.communicate(timeout=500)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
