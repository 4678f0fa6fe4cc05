"""A scratch copy of the project in which the real workflow can be run and edited."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import yaml

ROOT = Path(__file__).parents[2]


def default_config(**changes):
    return yaml.safe_load((ROOT / "config/config.yaml").read_text()) | changes


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        self.python = sys.executable
        for name in ("config", "envs", "kernels", "workflow"):
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(ROOT / "Snakefile", folder)
        shutil.copy(Path(__file__).with_name("toy.py"), folder / "workflow/fusebench/workloads")

    def snakemake(self, *arguments):
        return self._run("snakemake", "--cores", "8", "report", *arguments)

    def fusebench(self, config, *arguments):
        (self.folder / "my config.yaml").write_text(yaml.safe_dump(config))
        return self._run("fusebench", "run", "my config.yaml", *arguments)

    def pending_rules(self, *arguments):
        done = self.snakemake("--dry-run", *arguments)
        assert done.returncode == 0, done.stdout
        return set(re.findall(r"^(?:local)?rule (\w+):", done.stdout, re.MULTILINE))

    @contextmanager
    def edited(self, name, addition):
        """The edit keeps the file's time, as a restore from a backup would."""
        path = self.folder / name
        text, stat = path.read_text(), path.stat()
        path.write_text(text + addition)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        try:
            yield
        finally:
            path.write_text(text)

    def table(self, name, out="."):
        return pd.read_parquet(self.folder / out / f"reports/latest/{name}.parquet")

    def text(self, name, out="."):
        return (self.folder / out / "reports/latest" / name).read_text()

    def provenance(self):
        return json.loads(self.text("provenance.json"))

    def runs(self, out="."):
        return sorted((self.folder / out / "reports").glob("2*"))

    def _run(self, *command):
        own = [str(self.folder / "kernels"), str(self.folder / "workflow")]
        path = os.pathsep.join(filter(None, [*own, os.environ.get("PYTHONPATH")]))
        return subprocess.run(
            [self.python, "-P", "-m", *command],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
