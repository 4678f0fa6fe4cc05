"""Import modules once, and fork workers: `python -P fork_server.py PACKAGES MODULE...`.

A line of its input gives the folder and time limit of a worker, which it then supervises, or else
the number of spare workers to keep. It answers each with `done` and the number of spares that are
left. A worker that its early start would mislead replaces itself by a new interpreter.
"""

import functools
import json
import os
import re
import runpy
import sys
from pathlib import Path

_START = str(Path(__file__).with_name("start.py"))
_start = runpy.run_path(_START)  # it cannot be imported before it has said where fusebench is
# The variables that each module reads when it is imported, and that a spare has read too.
_READ_BY_IMPORT = {
    "torch": r"(PY)?TORCH_(?!CUDA_ARCH|EXTENSIONS)|(G?OMP|KMP|MKL|ATEN|\w*DNNL?)_",
    "triton": r"TRITON_INTERPRET",
}
_READ_BY_SPARE = r"CUDA_(?!HOME|PATH)|CUBLAS|NVIDIA_"


def serve(packages: dict[str, str], modules: list[str]) -> None:
    sys.meta_path.insert(0, finder := _start["PackageFinder"](packages))
    from fusebench.measure.loaded_code import loaded_files, without_gc
    from fusebench.measure.supervisor import fork, supervise
    from fusebench.measure.worker.preloading import preload
    from fusebench.measure.worker.spares import Spares

    with without_gc():
        preload(["threadpoolctl", *modules])
        loaded_files()  # each worker then finds the answers about those files in a cache
    sys.meta_path.remove(finder)
    spares = Spares(functools.partial(_work, is_spare=True))

    def start(request: bytes) -> int:
        return spares.hand(request) or fork(functools.partial(_work, request))

    for line in sys.stdin.buffer:
        match json.loads(line):
            case [exchange, _, seconds]:
                supervise(Path(exchange), seconds, functools.partial(start, line), spares.pids)
            case count:
                spares.fill(count)
        print(f"\ndone {len(spares.pids)}", flush=True)


def _work(request: bytes, is_spare: bool = False) -> None:
    from fusebench.measure.supervisor import take_environment
    from fusebench.measure.worker.preloading import forget_parent

    exchange, folder = map(Path, json.loads(request)[:2])
    take_environment(exchange)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(exchange / "output.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    os.chdir(folder)
    forget_parent()
    environment = dict(os.environ)
    read = [x for module, x in _READ_BY_IMPORT.items() if module in sys.modules]
    read += [_READ_BY_SPARE] if is_spare else []

    def start_anew() -> None:
        (exchange / "answers.jsonl").write_text("")
        os.execve(sys.executable, [sys.executable, "-P", _START, str(exchange)], environment)

    def on_loaded(error: BaseException | None) -> None:
        changed = (name for name, _ in os.environ.items() ^ environment.items())
        needs_unused_gpu = is_spare and "initializ" in str(error)  # as to replace an allocator
        if needs_unused_gpu or any(re.match(x, name) for name in changed for x in read):
            start_anew()

    if _compared_packages(exchange) & sys.modules.keys() - {"fusebench"}:
        start_anew()
    _start["start"](exchange, on_loaded)


def _compared_packages(exchange: Path) -> set[str]:
    """Those that a comparison of commits may have to load from one of its own trees."""
    names: set[str] = set()
    for code in json.loads((exchange / "imports.json").read_bytes())["own_code"]:
        packages = {Path(x).parent for x in code["modules"] if Path(x).name == "__init__.py"}
        names |= {*code["distributed"], *(x.name for x in packages if x.parent not in packages)}
    return names


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]), sys.argv[2:])
