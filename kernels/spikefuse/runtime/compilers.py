"""Compile CUDA sources with NVRTC and CPU sources with the system's C++ compiler."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spikefuse.runtime.cache import seconds_to_make
from spikefuse.runtime.errors import CompileError, NoNvrtcError, UnsupportedCapabilityError
from spikefuse.runtime.headers import Listing
from spikefuse.runtime.manifests import cached_build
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
    compiler, toolkit = _find_nvrtc()
    target = f"sm_{_target(capability)}{'a' * source.exclusive}"
    flags = (*CUDA_FLAGS, f"--gpu-architecture={target}", *source.flags())
    folders = (str(source.path.absolute().parent), *toolkit)
    options = (*flags, *source.local_flags(), *(f"-I{folder}" for folder in folders))

    def write(cubin: Path) -> None:
        code, log = _run_nvrtc(source, options)
        if code is None:
            raise CompileError(f"{source.name} does not compile for sm_{capability}", log)
        cubin.write_bytes(code)

    searched = (".", *folders)  # NVRTC takes the source to lie in the working folder
    list_headers = functools.partial(_nvrtc_listing, source, options)
    path = cached_build(source, [compiler, *flags], searched, list_headers, write)
    return Binary(path, compiler, flags)


def build_cpu(source: Source) -> Binary:
    """Compile to a shared library for this processor, with `$CXX` or the `c++` on `PATH`."""
    flags, file = (*CPU_FLAGS, *source.flags()), str(source.path.absolute())
    options = (*flags, *source.local_flags())

    def write(library: Path) -> None:
        _run_cxx(*options, file, "-o", str(library), failure=f"{source.name} does not compile")

    compiler = compiler_version("cpu")
    macros, searched = _cxx_setup()
    list_headers = functools.partial(_cxx_listing, file, options)
    path = cached_build(source, [compiler, *flags, *macros], searched, list_headers, write)
    return Binary(path, compiler, flags)


def compiler_version(device_type: str) -> str:
    if device_type == "cuda":
        return _find_nvrtc()[0]
    version = _run_cxx("--version").partition("\n")[0]
    return f"{version}, as CXX={command}" if (command := os.environ.get("CXX")) else version


def _cxx_setup() -> tuple[list[str], list[str]]:
    """The predefined macros, and the folders that are searched for headers.

    The macros spell out what -march=native means here, since hosts may share a cache. The folders
    show the effect of CPATH and its like, of flags in CXX, and of a script around the compiler.
    """
    done = _try_cxx("-march=native", "-dM", "-E", "-v", "-x", "c++", "-", LC_ALL="C")
    if done.returncode:
        raise CompileError(f"the C++ compiler does not work ({done.args[0]})", done.stderr)
    listed = done.stderr.partition("search starts here:")[2].partition("End of search list")[0]
    folders = re.findall(r"^ (.+)$", listed, re.MULTILINE)
    absent = re.findall(r'^ignoring nonexistent directory "(.+)"$', done.stderr, re.MULTILINE)
    return sorted(done.stdout.splitlines()), [*folders, *absent]


def _cxx_listing(file: str, flags: Sequence[str]) -> Listing:
    """Not by -MM, which leaves out what CPLUS_INCLUDE_PATH and -isystem lead to."""
    arguments = (*flags, "-M", "-MG", "-MT", "binary", file)
    # GCC would resolve links there, and so hide that one has been pointed elsewhere.
    done = _try_cxx("-fno-canonical-system-headers", *arguments)
    if not done.stdout:  # other compilers refuse that option
        done = _try_cxx(*arguments)
    # A rule for Make, in which a backslash escapes a space, a hash sign or the end of a line.
    words = re.findall(r"(?:\\[ \t#]|\S)+", done.stdout.replace("\\\n", " "))[1:]
    names = [re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words]
    missing = [name for name in names if not Path(name).is_file()]
    return Listing(names, missing, complete=bool(names) and not (done.returncode or missing))


def _run_cxx(*arguments: str, failure: str = "the C++ compiler does not work") -> str:
    done = _try_cxx(*arguments)
    if done.returncode:
        raise CompileError(f"{failure} ({done.args[0]})", done.stderr)
    return done.stdout


def _try_cxx(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(command[0]) is None:
        raise CompileError(f"no C++ compiler: {command[0]} was not found; install one or set CXX")
    return subprocess.run(
        [*command, *arguments], input="", capture_output=True, text=True, env=os.environ | variables
    )


def _target(capability: int) -> int:
    """The GPU's own architecture, or else the last before it whose cubins it runs."""
    from cupy_backends.cuda.libs import nvrtc

    known: Sequence[int] = nvrtc.getSupportedArchs()
    if usable := [x for x in known if x // 10 == capability // 10 and x <= capability]:
        return max(usable)
    older = "the `cuda12` extra, in an environment without CUDA 13's packages"
    raise UnsupportedCapabilityError(
        f"{_find_nvrtc()[0]} compiles for sm_{min(known)} to sm_{max(known)}; "
        f"sm_{capability} needs {older if capability < min(known) else 'a later one'}"
    )


def _nvrtc_listing(source: Source, options: Sequence[str]) -> Listing:
    """NVRTC documents no such option, so a version that writes no list must still compile."""
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules")
        _, log = _run_nvrtc(source, [*options, "-Xcudafe=-M", f"-Xcudafe=--output={rules}"])
        lines = os.fsdecode(rules.read_bytes()).splitlines() if rules.exists() else []
    # Each line is `target.o: file`, without escapes. The first is the source, by its bare name.
    names = [line.partition(".o: ")[2] for line in lines[1:]]
    missing = re.findall(r'cannot open source file "(.+?)"', log)
    return Listing(names, missing, complete=bool(lines) and not re.search(r"\berror\b.*:", log))


def _run_nvrtc(source: Source, options: Sequence[str]) -> tuple[bytes | None, str]:
    """The cubin, or else the log."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source.path.read_text("utf-8"), source.path.name, [], [])
    try:
        nvrtc.compileProgram(program, list(options))
        # CuPy drops the last byte as a string's end, and disassemblers then refuse the file.
        return nvrtc.getCUBIN(program) + b"\0", ""
    except nvrtc.NVRTCError:
        return None, nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _find_nvrtc() -> tuple[str, tuple[str, ...]]:
    """NVRTC's version, and the folders of the CUDA headers."""
    try:
        from cuda.pathfinder import find_nvidia_header_directory
        from cupy_backends.cuda.libs import nvrtc

        major, minor = nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        message = "NVRTC cannot be loaded; install the `cuda` extra, or `cuda12` for CUDA 12"
        raise NoNvrtcError(message, str(error)) from None
    # CUDA 12's wheels keep crt/, which <mma.h> includes, with nvcc.
    folders = map(find_nvidia_header_directory, ["cudart", "cccl", *["nvcc"] * (major == 12)])
    return f"NVRTC {major}.{minor}", tuple(folder for folder in folders if folder)
