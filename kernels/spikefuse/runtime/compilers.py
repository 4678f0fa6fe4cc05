"""Compile CUDA sources with NVRTC and CPU sources with the system's C++ compiler."""

import functools
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from spikefuse.runtime.cache import cached, seconds_to_make
from spikefuse.runtime.errors import CompileError, NoNvrtcError
from spikefuse.runtime.source import Source

CUDA_FLAGS = ("--std=c++17", "--generate-line-info")
CPU_FLAGS = ("-std=c++17", "-O3", "-march=native", "-fopenmp", "-fPIC", "-shared")


@dataclass(frozen=True)
class Binary:
    """A cache entry and how it was made."""

    path: Path
    compiler: str
    flags: tuple[str, ...]

    @property
    def compile_seconds(self) -> float | None:
        """How long the compiler took when it made the entry."""
        return seconds_to_make(self.path)


def build_cuda(source: Source, capability: int) -> Binary:
    """Compile to a cubin for `sm_<capability>`. This needs neither a GPU nor a toolkit."""
    compiler, headers = _find_nvrtc()
    flags = (*CUDA_FLAGS, f"--gpu-architecture=sm_{capability}", *source.flags())

    def write(cubin: Path) -> None:
        from cupy_backends.cuda.libs import nvrtc

        includes = [f"-I{folder}" for folder in (source.path.parent, *headers)]
        program = nvrtc.createProgram(source.path.read_text("utf-8"), source.path.name, [], [])
        try:
            nvrtc.compileProgram(program, [*flags, *includes])
            # CuPy drops the last byte as a string's end, and disassemblers then refuse the file.
            cubin.write_bytes(nvrtc.getCUBIN(program) + b"\0")
        except nvrtc.NVRTCError:
            message = f"{source.name} does not compile for sm_{capability}"
            raise CompileError(message, nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)

    return Binary(cached([source.digest(), compiler, *flags], ".cubin", write), compiler, flags)


def build_cpu(source: Source) -> Binary:
    """Compile to a shared library for this processor, with `$CXX` or the `c++` on `PATH`."""
    flags = (*CPU_FLAGS, *source.flags())

    def write(library: Path) -> None:
        files = (str(source.path.absolute()), "-o", str(library))
        _run_cxx(*flags, *files, failure=f"{source.name} does not compile")

    compiler = compiler_version("cpu")
    # The predefined macros spell out what -march=native means here; hosts may share a cache.
    macros = _run_cxx("-march=native", "-dM", "-E", "-x", "c++", "-")
    identity = [source.digest(), compiler, *flags]
    return Binary(cached([*identity, *sorted(macros.splitlines())], ".so", write), compiler, flags)


def compiler_version(device_type: str) -> str:
    if device_type == "cuda":
        return _find_nvrtc()[0]
    version = _run_cxx("--version").partition("\n")[0]
    return f"{version}, as CXX={command}" if (command := os.environ.get("CXX")) else version


def _run_cxx(*arguments: str, failure: str = "the C++ compiler does not work") -> str:
    command = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(command[0]) is None:
        raise CompileError(f"no C++ compiler: {command[0]} was not found; install one or set CXX")
    done = subprocess.run([*command, *arguments], input="", capture_output=True, text=True)
    if done.returncode:
        raise CompileError(f"{failure} ({command[0]})", done.stderr)
    return done.stdout


@functools.cache
def _find_nvrtc() -> tuple[str, tuple[str, ...]]:
    """NVRTC's version, and the folders of the CUDA headers."""
    try:
        from cuda.pathfinder import find_nvidia_header_directory
        from cupy_backends.cuda.libs import nvrtc

        major, minor = nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        message = "NVRTC cannot be loaded; install the `cuda` extra"
        raise NoNvrtcError(message, str(error)) from None
    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return f"NVRTC {major}.{minor}", tuple(folder for folder in folders if folder)
