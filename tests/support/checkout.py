"""A scratch copy of the project, whose own code can be edited between runs."""

import os
import re
import shutil
from contextlib import contextmanager

from tests.support.project import ROOT, Project, finished


class Checkout(Project):
    def __init__(self, folder):
        super().__init__(folder, code=folder)
        for name in ("config", "envs", "kernels", "profiles", "workflow"):
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(ROOT / "Snakefile", folder)

    def snakemake(self, *arguments):
        return finished(self.module("snakemake", "--cores", "8", "report", *arguments))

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
