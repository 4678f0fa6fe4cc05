"""Compile a `.cu` file for the CPU, with a description of each of its kernels."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from spikefuse.runtime import compilers

FOLDER = Path(__file__).parent
FLAGS = (
    *("-std=c++17", "-pthread", "-fPIC", "-shared", f"-I{FOLDER}"),
    "-O1",  # higher levels take longer to compile than they save
    "-fno-strict-aliasing",  # kernels pun types through pointers
    "-fno-extern-tls-init",  # or `extern __shared__` in a template calls a null initialiser
    *("-fno-gnu-unique", "-Wl,-Bsymbolic"),  # a module shares no symbol with any other library
)
KERNEL = re.compile(
    r"__global__\s+(?:void\s+)?(?:__launch_bounds__\s*\((.*?)\)\s*)?(?:void\s+)?(\w+)\s*\(", re.S
)


def build(source):
    # Hopper's own code runs too, unless the source has PTX, which only that code may hold.
    files = (
        file for file in source.files() if file.name != "early.cuh"
    )  # its PTX is NVRTC's alone
    has_ptx = any(re.search(r"\basm\b", file.read_text()) for file in files)
    text = f"#define __CUDA_ARCH__ {800 if has_ptx else 900}\n"
    for file in (*sorted(FOLDER.glob("*.h")), source.path.absolute()):
        text += f'#include "{file}"\n'
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(compilers, "CPU_FLAGS", FLAGS):
        folders = tuple(x for x in source.options if x.startswith("-I"))  # the rest are NVRTC's
        wrapper = replace(source, path=Path(folder, f"{source.path.name}.cpp"), options=folders)
        wrapper.path.write_text(text)
        wrapper.path.write_text(text + "".join(_descriptions(wrapper)))
        return compilers.build_cpu(wrapper)


def _descriptions(wrapper):
    """Macros may declare kernels, so look for them after the preprocessor."""
    flags = (*FLAGS, *wrapper.flags(), *wrapper.local_flags())
    options = (*flags, "-E", "-P", "-D__global__=__global__")
    expanded = compilers._run_cxx(*options, str(wrapper.path), failure="the source has an error")
    for bounds, name in KERNEL.findall(expanded):
        yield (
            f'extern "C" const emulator::Kernel emulated_{name} = '
            f"emulator::describe<{name}>({name}, {bounds or 1024});\n"
        )
