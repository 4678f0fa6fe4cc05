"""Reduce the Chrome trace of one call, as torch's profiler Kineto writes it, to its facts."""

import bisect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fusebench.measure.worker.messages import Activity, Kernel

CALL = "fusebench call"  # the annotation around the arm's call
MAX_KERNELS, MAX_NAME_LENGTH = 40, 400
Event = Mapping[str, Any]
LocalBytes = Mapping[tuple[str, int], int]  # by a kernel's name and its number of registers

_ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_OPERATOR = re.compile(r"\w+::\w+")  # unlike the regions of autograd and torch.compile
_LAUNCH = re.compile(r"cu(da)?(Launch(Cooperative)?Kernel|GraphLaunch)")
_WAIT = re.compile(r"cuda((Device|Stream|Event)Synchronize|Memcpy|Free)(_\w+)?")
_COPYING_KERNEL = re.compile(r"direct_copy_kernel|_copy_kernel_cuda|CatArrayBatchedCopy|cupy_copy")
_COPYING_OPERATORS = ("aten::copy_", "aten::cat")
# These touch no values, unless through another operator that they call.
_VIEW = re.compile(
    r"aten::(alias|as_strided_?|chunk|contiguous|detach_?|(new_)?empty\w*|expand(_as)?|flatten"
    r"|m?T|movedim|narrow|numpy_T|permute|_?reshape\w*|resolve_\w+|result_type|select|slice|split\w*"
    r"|(un)?squeeze_?|t|to|transpose_?|type_as|unbind|unflatten|unfold|(_unsafe_)?view\w*)"
)


class IncompleteTraceError(Exception):
    """Its figures would be wrong."""


@dataclass
class _Nest:
    """An outermost event, with all that ran inside it."""

    event: Event
    inner: list[Event] = field(default_factory=list)

    def passes_over(self, elements: int) -> bool:
        return any(
            not _VIEW.fullmatch(x["name"]) and 2 * _largest_input(x) >= elements > 0
            for x in (self.event, *self.inner)
        )


def read_activity(
    events: Iterable[Event], on_gpu: bool, elements: int | None, local_bytes: LocalBytes
) -> Activity:
    """`elements` is the size of the largest input, or None without shapes and allocations."""
    by_category: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_category[event.get("cat", "")].append(event)
    (call,) = (x for x in by_category["user_annotation"] if x["name"] == CALL)

    def during_call(*categories: str) -> list[Event]:
        return [x for name in categories for x in by_category[name] if _holds(call, x)]

    operators = _outermost(x for x in during_call("cpu_op") if _OPERATOR.fullmatch(x["name"]))
    requests = during_call("cuda_runtime", "cuda_driver")
    if on_gpu:
        work = [x for name in _ON_GPU for x in by_category[name]]
        _require_complete(requests, work)
        copies = [x for x in work if x["cat"] == "gpu_memcpy" or _COPYING_KERNEL.search(x["name"])]
    else:
        work = [x.event for x in operators]
        copying = filter(_copies_a_tensor, during_call("cpu_op"))
        copies = [x.event for x in _outermost(copying)]
    allocated = [
        x["args"]["Bytes"]
        for x in during_call("cpu_instant_event")
        if x["name"] == "[memory]" and x["args"]["Bytes"] > 0
        if x["args"]["Device Type"] == int(on_gpu)
    ]
    waits = Counter(_caller(x, operators) for x in requests if _WAIT.fullmatch(x["name"]))
    detailed = elements is not None
    return Activity(
        profiled_seconds=call["dur"] / 1e6,
        busy_seconds=_covered_seconds(_by_request(work) if on_gpu else map(_span, work)),
        operators=len(operators),
        passes=None if elements is None else sum(x.passes_over(elements) for x in operators),
        launches=len(_by_request(work)) if on_gpu else None,
        kernel_runs=len(by_category["kernel"]) if on_gpu else None,
        copies=len(copies) if on_gpu or detailed else None,
        copy_seconds=_covered_seconds(map(_span, copies)) if on_gpu or detailed else None,
        allocations=len(allocated) if detailed else None,
        allocated_bytes=sum(allocated) if detailed else None,
        waits=waits.total() if on_gpu else None,
        waits_in=waits.most_common(1)[0][0] if waits else None,
        kernels=_slowest(work, local_bytes),
    )


def _require_complete(requests: Sequence[Event], work: Sequence[Event]) -> None:
    """CUPTI may be refused or drop records, and the GPU would then seem to idle."""
    if not work:
        raise IncompleteTraceError("the profiler saw no work on the GPU")
    seen = {x["args"]["correlation"] for x in work}
    launches = _outermost(x for x in requests if _LAUNCH.match(x["name"]))
    ids = ({y["args"]["correlation"] for y in (x.event, *x.inner)} for x in launches)
    if lost := sum(map(seen.isdisjoint, ids)):
        raise IncompleteTraceError(f"the profiler lost {lost} of {len(launches)} launches")


def _outermost(events: Iterable[Event]) -> list[_Nest]:
    found: list[_Nest] = []
    for event in sorted(events, key=lambda x: (x["tid"], x["ts"], -x["dur"])):
        if found and found[-1].event["tid"] == event["tid"] and _holds(found[-1].event, event):
            found[-1].inner.append(event)
        else:
            found.append(_Nest(event))
    return found


def _caller(request: Event, operators: Sequence[_Nest]) -> str:
    """The operator that made a request of CUDA, or else the request's own name."""
    place = bisect.bisect(operators, _start(request), key=lambda x: _start(x.event))
    event = operators[place - 1].event if place else request
    is_inside = event["tid"] == request["tid"] and _holds(event, request)
    return str((event if is_inside else request)["name"])


def _start(event: Event) -> tuple[int, float]:
    return event["tid"], event["ts"]


def _by_request(work: Iterable[Event]) -> list[tuple[float, float]]:
    """A graph's kernels count as one stretch, since the host does not cause the gaps in it."""
    spans: dict[int, tuple[float, float]] = {}
    for event in work:
        request, (start, end) = event["args"]["correlation"], _span(event)
        first, last = spans.get(request, (start, end))
        spans[request] = min(first, start), max(last, end)
    return list(spans.values())


def _covered_seconds(spans: Iterable[tuple[float, float]]) -> float:
    """What overlaps, on several streams or threads, counts once."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total / 1e6


def _slowest(work: Iterable[Event], local_bytes: LocalBytes) -> list[Kernel]:
    by_name = defaultdict(list)
    for event in work:
        by_name[event["name"]].append(event)
    kernels = [_kernel(runs, local_bytes) for runs in by_name.values()]
    return sorted(kernels, key=lambda x: -x.seconds)[:MAX_KERNELS]


def _kernel(runs: Sequence[Event], local_bytes: LocalBytes) -> Kernel:
    """With the resources of its longest run."""
    longest = max(runs, key=lambda x: x["dur"])
    name, about = longest["name"], longest.get("args", {})
    registers = about.get("registers per thread")
    return Kernel(
        kernel=name[:MAX_NAME_LENGTH],
        runs=len(runs),
        seconds=sum(x["dur"] for x in runs) / 1e6,
        registers=registers,
        shared_bytes=about.get("shared memory"),
        local_bytes=_local_bytes(name, registers, local_bytes),
        # Kineto also gives 0 for any kernel that has asked for more than 48 KiB of shared memory.
        occupancy=about.get("est. achieved occupancy %", 0) / 100 or None,
        blocks_per_sm=about.get("blocks per SM"),
    )


def _local_bytes(name: str, registers: int | None, known: LocalBytes) -> int | None:
    """The trace counts at least 16 registers, where the driver gives the number in use."""
    found = (x for (own, used), x in known.items() if own == name and max(used, 16) == registers)
    return min(found, default=None)


def _copies_a_tensor(event: Event) -> bool:
    """Arithmetic with a Python number converts it by a copy of one value."""
    return event["name"] in _COPYING_OPERATORS and _largest_input(event) > 1


def _largest_input(event: Event) -> int:
    def elements(shape: Sequence[Any]) -> int:
        is_list_of_tensors = shape and isinstance(shape[0], list)
        return sum(map(elements, shape)) if is_list_of_tensors else math.prod(shape)

    return max(map(elements, event["args"].get("Input Dims", [])), default=0)


def _span(event: Event) -> tuple[float, float]:
    return event["ts"], event["ts"] + event["dur"]


def _holds(outer: Event, inner: Event) -> bool:
    return bool(outer["ts"] <= inner["ts"] < outer["ts"] + outer["dur"])
