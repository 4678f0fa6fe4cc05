"""Workloads may import the harness and the library, and the harness only spikefuse.runtime."""

import ast
import os
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def is_allowed(module, name):
    if within(module, "spikefuse"):
        outside_runtime = within(name, "spikefuse") and not within(
            name, "spikefuse.runtime", "spikefuse.errors"
        )
        if outside_runtime and within(module, "spikefuse.runtime"):
            return False  # the harness would import it in turn
        return not within(name, "fusebench", "snakemake", "pandas")
    if within(module, "fusebench.workloads"):
        return True
    if within(name, "spikefuse"):
        # The root holds only the version, and importing the runtime loads it anyway.
        return name in ("spikefuse", "spikefuse.__version__") or within(name, "spikefuse.runtime")
    return not name.startswith("fusebench.workloads.")


def imported(file, package):
    """At any depth, and by `import_module` of a fixed name."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Import(names):
                yield from (x.name for x in names)
            case ast.ImportFrom(module, names, level):
                source = resolve_name("." * level + (module or ""), package)
                yield from (f"{source}.{x.name}" for x in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield resolve_name(name, package)


def violations(folder):
    found = []
    for file in sorted(folder.rglob("*.py")):
        *package, stem = file.relative_to(folder).with_suffix("").parts
        module = ".".join([*package, stem])
        names = imported(file, ".".join(package))
        found += [f"{module} -> {x}" for x in names if not is_allowed(module, x)]
    return found


@pytest.mark.parametrize("package", ["kernels/spikefuse", "workflow/fusebench"])
def test_imports_run_one_way(package):
    assert (ROOT / package / "__init__.py").is_file()
    assert violations((ROOT / package).parent) == []


@pytest.mark.parametrize(
    ("file", "code", "name"),
    [
        ("spikefuse/a", "def f():\n from fusebench import Arm", "fusebench.Arm"),
        ("spikefuse/io/a", "import snakemake.api as api", "snakemake.api"),
        ("spikefuse/runtime/a", "from .. import sat", "spikefuse.sat"),
        ("fusebench/a", "from spikefuse import runtime, io", "spikefuse.io"),
        ("fusebench/gate/__init__", "from ..workloads import lif", "fusebench.workloads.lif"),
        ("fusebench/a", "x = importlib.import_module('spikefuse.glif')", "spikefuse.glif"),
    ],
)
def test_a_planted_violation_is_caught(tmp_path, file, code, name):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / f"{file}.py").write_text(code)
    assert violations(tmp_path) == [f"{file.replace('/', '.')} -> {name}"]


def test_the_package_roots_import_neither_torch_nor_cupy():
    script = (
        "import sys, fusebench, spikefuse, spikefuse.cli, spikefuse.io, spikefuse.runtime;"
        "print({'torch', 'cupy'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"set()\n"
