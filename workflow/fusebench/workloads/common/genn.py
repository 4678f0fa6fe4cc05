"""GeNN as a peer: a model is compiled once for each case, and only loaded for a sample.

GeNN's unit of time is one step here, so that its times are exact and the coefficients are ours.
It delivers a spike before the next step's update, which is when the models first use it.
"""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench import InputError, SelfTimed
from fusebench.api.workload import Arrays, Function
from fusebench.errors import UnsupportedError

_MOST_THREADS = 1024
_BACKENDS = {"cuda": "cuda", "cpu": "single_threaded_cpu"}
_MOST_INDICES = 2**32 - 1
_MOST_TRIALS = 1023  # beyond which its code generator aborts
_ROW = "for (uint32_t i = starts[id_pre]; i < starts[id_pre + 1]; i++) { addSynapse(targets[i]); }"
_IN_ROW = "value = given[starts[id_pre] + (id_syn - id_pre * width)];"


@dataclass(frozen=True)
class Options:
    device: str
    threads_per_spike: int = 0  # or 0 for a thread for each place in a row
    narrow_indices: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.threads_per_spike <= _MOST_THREADS:
            raise InputError(
                f"`threads_per_spike` is from 1 to {_MOST_THREADS:,}, "
                "or 0 for postsynaptic parallelism"
            )


@dataclass(frozen=True)
class Rows:
    """Synapses in the order of their sources."""

    starts: NDArray[np.integer]
    targets: NDArray[np.integer]

    @property
    def width(self) -> int:
        """GeNN pads every row to the longest."""
        return max(1, int(np.diff(self.starts).max()))


class Simulator:
    """Its `spikes` are rows of step and neuron, after the trial if `trials` is set."""

    def __init__(
        self, options: Options, precision: str, seed: int, steps: int, trials: int | None = None
    ) -> None:
        import pygenn

        if (backend := _BACKENDS[options.device]) not in pygenn.genn_model.backend_modules:
            raise UnsupportedError(f"this GeNN was installed without its backend `{backend}`")
        if (trials or 1) > _MOST_TRIALS:
            raise UnsupportedError(f"a batch of GeNN has at most {_MOST_TRIALS:,} trials")
        if backend != "cuda" and (trials or 1) > 1:
            raise UnsupportedError("GeNN runs batches of trials only on a GPU")
        if backend == "cuda" and (nvcc := shutil.which("nvcc")):
            os.environ.setdefault("CUDA_PATH", str(Path(nvcc).parents[1]))
        scalar = _c_type(np.dtype(precision))
        # Without `optimize_code`, the CPU's code would be compiled at -O0.
        self.model = model = pygenn.GeNNModel(scalar, "peer", backend, optimize_code=True)
        model.dt, model.batch_size = 1, trials or 1
        model.seed = seed + 1  # 0 would mean one from the system
        model.fuse_postsynaptic_models = True
        model.default_narrow_sparse_ind_enabled = options.narrow_indices
        self._options, self._steps, self._trials = options, steps, trials
        self._snippets: list[Any] = []
        self._recorded: list[tuple[Any, NDArray[np.integer]]] = []
        self._results: dict[str, tuple[Any, str]] = {}

    def snippet(self, kind: str, name: str, **definition: Any) -> Any:
        """Made by `pygenn.create_KIND`. It is kept here, since GeNN holds only its address."""
        import pygenn

        self._snippets.append(getattr(pygenn, f"create_{kind}")(name, **definition))
        return self._snippets[-1]

    def neurons(
        self,
        name: str,
        count: int,
        constants: Mapping[str, Any],
        states: Mapping[str, Any],
        **code: str,
    ) -> Any:
        """A state starts as a NumPy scalar or a real that GeNN draws. An array is read-only."""
        import pygenn

        declared, first = [], {}
        for key, value in states.items():
            is_array, is_scalar = isinstance(value, np.ndarray), isinstance(value, np.generic)
            access = pygenn.VarAccess.READ_ONLY if is_array else pygenn.VarAccess.READ_WRITE
            c_type = _c_type(value.dtype) if is_array or is_scalar else "scalar"
            declared.append((key, c_type, access))
            first[key] = value.item() if is_scalar else value
        kind = self.snippet("neuron_model", name, params=list(constants), vars=declared, **code)
        return self.model.add_neuron_population(name, count, kind, _floats(constants), first)

    def record(self, population: Any, numbers: NDArray[np.integer]) -> None:
        """Its spikes, as a bit for each neuron and step on the device, under these numbers."""
        self._recorded.append((population, numbers))
        words = sum(-(-len(x) // 32) for _, x in self._recorded)
        _require_indexable("words of recorded spikes", words * self._steps * (self._trials or 1))
        population.spike_recording_enabled = True

    def report(self, field: str, synapses: Any, variable: str) -> None:
        """The last values of a variable of these synapses become an output."""
        import pygenn

        synapses.sparse_connectivity_location = pygenn.VarLocation.HOST_DEVICE
        synapses.set_wu_var_location(variable, pygenn.VarLocation.HOST_DEVICE)
        self._results[field] = synapses, variable

    def receptor(self, code: str, constants: Mapping[str, Any], **states: str) -> Any:
        """What a neuron does with `inSyn`, its arrivals. `states` are those it reads, typed."""
        import pygenn

        kind = self.snippet(
            "postsynaptic_model",
            "receptor",
            params=list(constants),
            neuron_var_refs=[(*state, pygenn.VarAccessMode.READ_ONLY) for state in states.items()],
            sim_code=code,
        )
        return pygenn.init_postsynaptic(
            kind, _floats(constants), var_refs={key: key for key in states}
        )

    def connect(self, source: Any, target: Any, update: Any, receptor: Any, wiring: Any) -> Any:
        """The synapses lie only on the device, where GeNN sets them up."""
        import pygenn

        name = f"{source.name}_{target.name}"
        group = self.model.add_synapse_population(
            name, "SPARSE", source, target, update, receptor, wiring
        )
        group.sparse_connectivity_location = pygenn.VarLocation.DEVICE
        for variable in group.vars:
            group.set_wu_var_location(variable, pygenn.VarLocation.DEVICE)
        if threads := self._options.threads_per_spike:
            _require_indexable("presynaptic threads", threads * source.num_neurons)
            group.parallelism_hint = pygenn.ParallelismHint.PRESYNAPTIC
            group.num_threads_per_spike = threads
        return group

    def connect_rows(
        self,
        source: Any,
        target: Any,
        rows: Rows,
        constants: Mapping[str, Any],
        values: Mapping[str, NDArray[Any]],
        receptor: Any,
        traces: tuple[Mapping[str, float], Mapping[str, float]] = ({}, {}),
        **code: str,
    ) -> Any:
        """Given synapses, with `values` for each, and `traces` for each source and each target.

        The device pads the rows. GeNN's own `set_sparse_connections` would sort them again in
        every process, and would keep a padded copy in the host's pinned memory.
        """
        import pygenn

        width, depth = rows.width, int(np.bincount(rows.targets, minlength=1).max())
        _require_indexable("synapses in padded rows", width * source.num_neurons)
        access = pygenn.VarAccess.READ_WRITE if any(traces) else pygenn.VarAccess.READ_ONLY
        kind = self.snippet(
            "weight_update_model",
            "synapse",
            params=list(constants),
            vars=[(key, _c_type(x.dtype), access) for key, x in values.items()],
            pre_vars=[(key, "scalar") for key in traces[0]],
            post_vars=[(key, "scalar") for key in traces[1]],
            **code,
        )
        first = {key: self._from_rows(x.dtype, width) for key, x in values.items()}
        layout = self.snippet(
            "sparse_connect_init_snippet",
            "rows",
            row_build_code=_ROW,
            calc_max_row_len_func=lambda *_: width,
            calc_max_col_len_func=lambda *_: max(1, depth),
            extra_global_params=[("starts", "uint32_t*"), ("targets", "uint32_t*")],
        )
        update = pygenn.init_weight_update(kind, _floats(constants), first, *traces)
        wiring = pygenn.init_sparse_connectivity(layout)
        group = self.connect(source, target, update, receptor, wiring)
        arrays = group.connectivity_extra_global_params
        for key in ("starts", "targets"):
            arrays[key].set_init_values(getattr(rows, key))
            arrays[f"{key}SparseConnect"] = arrays.pop(key)  # pygenn omits its runtime's suffix
        for key, given in values.items():
            group.vars[key].extra_global_params["starts"].set_init_values(rows.starts)
            group.vars[key].extra_global_params["given"].set_init_values(given)
        return group

    def load(self) -> None:
        self.model.load(num_recording_timesteps=self._steps)

    def step(self, steps: int) -> None:
        """Simulates them, and waits until they are done."""
        step = self.model.step_time
        for _ in range(steps):
            step()
        # A copy waits for all launches, and GeNN has no other call that does.
        voltages = (x.vars["v"] for x in self.model.neuron_populations.values() if "v" in x.vars)
        min(voltages, key=lambda x: x.view.size).pull_from_device()

    def advance(self) -> SelfTimed:
        """As for Brian2CUDA, the copy of the results to the host does not count."""
        self.model.timestep = 0  # the record starts here
        self.step(0)
        began = time.perf_counter()
        self.step(self._steps)
        seconds = time.perf_counter() - began
        spikes = {"spikes": self._spikes()} if self._recorded else {}
        return SelfTimed({**spikes, **self._last_values()}, seconds)

    def run(self) -> SelfTimed:
        """From the first state."""
        self.load()
        try:
            return self.advance()
        finally:
            self.model.unload()

    def _from_rows(self, dtype: np.dtype[Any], width: int) -> Any:
        import pygenn

        snippet = self.snippet(
            "var_init_snippet",
            "from_rows",
            params=[("width", "uint32_t")],
            var_init_code=_IN_ROW,
            extra_global_params=[("starts", "uint32_t*"), ("given", f"{_c_type(dtype)}*")],
        )
        return pygenn.init_var(snippet, {"width": width})

    def _spikes(self) -> NDArray[np.int32]:
        self.model.pull_recording_buffers_from_device()
        events = np.concatenate(
            [
                np.stack([np.full(len(steps), trial), steps, numbers[places]], 1).astype(np.int32)
                for population, numbers in self._recorded
                for trial, (steps, places) in enumerate(population.spike_recording_data)
            ]
        )
        return np.ascontiguousarray(events[np.lexsort(events.T[::-1]), 0 if self._trials else 1 :])

    def _last_values(self) -> Arrays:
        for synapses, variable in self._results.values():
            synapses.pull_connectivity_from_device()
            synapses.vars[variable].pull_from_device()
        return {field: group.vars[name].values for field, (group, name) in self._results.items()}


def stages(
    describe: Callable[[Arrays, Any, Options], Simulator],
    start: Callable[[Simulator, Any], Callable[[], SelfTimed]] | None = None,
) -> tuple[Function, Function]:
    """An arm's `build` and `prepare`, from a function of the inputs, parameters and options.

    `start` takes the simulator and the parameters, and gives the call. By default that is `run`.
    """

    def build(
        inputs: Arrays,
        parameters: Any,
        built: Path,
        device: str,
        threads_per_spike: int,
        narrow_indices: bool,
    ) -> None:
        simulator = describe(inputs, parameters, Options(device, threads_per_spike, narrow_indices))
        simulator.model.build(str(built))

    def prepare(
        inputs: Arrays,
        parameters: Any,
        built: Path,
        device: str,
        threads_per_spike: int,
        narrow_indices: bool,
    ) -> Callable[[], SelfTimed]:
        simulator = describe(inputs, parameters, Options(device, threads_per_spike, narrow_indices))
        # GeNN needs the description to load its library, but compiles nothing for it.
        simulator.model.build(str(built), never_rebuild=True)
        return start(simulator, parameters) if start else simulator.run

    return build, prepare


def _floats(constants: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in constants.items()}


def _c_type(dtype: np.dtype[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"{dtype.name}_t")


def _require_indexable(what: str, count: int) -> None:
    if count > _MOST_INDICES:
        raise UnsupportedError(f"GeNN would need {count:,} {what}; the limit is {_MOST_INDICES:,}")
