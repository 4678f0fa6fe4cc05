"""The kernels of steps.cu or steps.cpp behind one call, with the tables that they read."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from spikefuse import currents, runtime
from spikefuse.arguments import require_choice
from spikefuse.choices import is_gpu
from spikefuse.currents.backend import FusedBackend
from spikefuse.currents.cuda import CudaBackend
from spikefuse.currents.selection import select_backend
from spikefuse.glif import spike_gradient
from spikefuse.glif.constants import Constants
from spikefuse.glif.network import CELL_MODELS
from spikefuse.glif.options import PENALTIES
from spikefuse.glif.wiring import Wiring
from spikefuse.tensors import C_TYPES

THREADS = 256  # as in walk.cuh
Grid = tuple[int, int, int]
Launch = Callable[[Grid, bytes], None]  # takes the kernel's argument struct


def kernel_sources(
    device: str,
    dtype: torch.dtype = torch.float32,
    receptors: int = 4,
    wide_index: bool = False,
    cell_model: str = "dpointnet",
) -> list[runtime.Source]:
    """The modules that a fused model loads, to build ahead of use."""
    shape = (dtype, receptors, wide_index)
    require_choice("cell_model", cell_model, CELL_MODELS)
    steps = _source(is_gpu(device), cell_model == "nest", *shape)
    dense = [_dense_source(*shape)] if is_gpu(device) else []
    return [steps, *dense, *currents.kernel_sources(device, *shape)]


def _dense_source(dtype: torch.dtype, receptors: int, wide_index: bool) -> runtime.Source:
    return runtime.Source(spike_gradient.FILE).specialised(
        SCALAR=C_TYPES[dtype], RECEPTORS=receptors, WIDE_INDEX=int(wide_index)
    )


def _source(
    on_gpu: bool, nest: bool, dtype: torch.dtype, receptors: int, wide_index: bool
) -> runtime.Source:
    source = runtime.Source(Path(__file__).with_name("steps.cpp"))
    if on_gpu:
        source = runtime.Source(source.path.with_suffix(".cu")).specialised(SCALAR=C_TYPES[dtype])
    return source.specialised(RECEPTORS=receptors, WIDE_INDEX=int(wide_index), NEST=int(nest))


class Kernels:
    """Raises a `KernelError` where they cannot run. Pathways are known by their number."""

    def __init__(self, wiring: Wiring, dtype: torch.dtype) -> None:
        self.backends = [
            cast(FusedBackend, select_backend(x, True, dtype, wiring.dtype, wiring.receptors))
            for x in wiring.pathways
        ]
        on_gpu = isinstance(self.backends[0], CudaBackend)
        self.storage = dtype if on_gpu else torch.float32  # what the source calls Scalar
        shape = (on_gpu, bool(wiring.constants.nest), dtype, wiring.receptors)
        wide = [x.index_dtype == torch.int64 for x in wiring.pathways]
        sources = [_source(*shape, x) for x in wide]
        self._modules = [
            runtime.load_cuda(x, wiring.device.index) if on_gpu else runtime.load_cpu(x)
            for x in sources
        ]
        constants = wiring.constants
        self.lead = 0  # LEAD of cell.h
        self.multiprocessors = 0  # none on the CPU
        if on_gpu:
            source = _dense_source(dtype, wiring.receptors, wide[0])
            self._dense_module = runtime.load_cuda(source, wiring.device.index)
            self.lead = 1 if constants.nest else 2
            self.multiprocessors = self._dense_module.gpu.multiprocessors
        self.basis = constants.basis.to(dtype).to(self.storage).contiguous()
        self.table = self.basis.float() * constants.drive
        self.settings, self.cells = _settings(constants), _cells(constants)

    @classmethod
    def of(cls, wiring: Wiring, dtype: torch.dtype) -> "Kernels":
        return wiring.pathways[0].derived(("glif kernels", dtype), lambda: cls(wiring, dtype))

    def bind(self, name: str, pathway: int = 0) -> Launch:
        """On a GPU, to the stream that is current now."""
        module = self._modules[pathway]
        if isinstance(module, runtime.CpuModule):
            call, threads = module.kernel(name), torch.get_num_threads()
            return lambda grid, job: call(job, threads)
        kernel, stream = module.kernel(name), self._stream()
        return lambda grid, job: kernel.launch_early(grid, THREADS, job, stream)

    def spike_gradient_adder(
        self, recurrent: currents.Connectivity, masters: Tensor, arrivals: Tensor, pending: Tensor
    ) -> spike_gradient.Adder:
        if not self.multiprocessors:
            operands = (masters, self.basis, arrivals[0], pending.flatten(1, 2))
            add = self.backends[0].spike_gradient_adder(*operands)
            return lambda steps, row: add()
        dense = recurrent.derived(
            ("glif tiles", self.storage),
            lambda: spike_gradient.SpikeGradient(
                recurrent, self._dense_module, self.storage, self.lead + 1
            ),
        )
        return dense.adder(masters, self.basis, arrivals, pending, self._stream())

    def _stream(self) -> int:
        return cast(CudaBackend, self.backends[0]).stream().handle


def blocks(threads: int) -> int:
    return -(-threads // THREADS)


def _settings(constants: Constants) -> Tensor:
    """`Settings` of cell.h."""
    options = constants.options
    scalars = [
        options.dampening_factor,
        options.gauss_std**-2 if options.pseudo_gauss else 0,
        options.recurrent_dampening_factor,
        1 - options.voltage_gradient_dampening,
        bool(options.hard_reset or constants.nest),
        *PENALTIES[options.voltage_penalty],
    ]
    by_receptor = (constants.receptor_decay, constants.transfer, constants.drive)
    return torch.cat([constants.drive.new_tensor(scalars), *by_receptor])


def _cells(constants: Constants) -> Tensor:
    """`Cell` of cell.h, for each neuron."""
    columns = [constants.asc_decay, constants.asc_jump, constants.leak, constants.gain]
    columns.append(constants.refractory_steps.float())
    if nest := constants.nest:
        columns += [nest.reset, nest.asc_gain, nest.asc_carry, nest.from_rise, nest.from_current]
    table = torch.column_stack(columns)
    return pad(table, (0, -table.shape[1] % 4)).contiguous()
