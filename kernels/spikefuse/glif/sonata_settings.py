"""What a SONATA config says about the step, and what one for DPointNet says about the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spikefuse.arguments import require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.glif.options import Options
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.sonata.graph import Graph

_SAME_NAMES = (
    *("dampening_factor", "recurrent_dampening_factor", "voltage_gradient_dampening"),
    *("gauss_std", "pseudo_gauss", "hard_reset", "lr_scale"),
)
_OPTIONS = {name: name for name in _SAME_NAMES} | {"max_delay": "max_delay_ms"}
_READ_ELSEWHERE = ("cell_model", "tau_basis", "basis_weights_file", "recurrent_weight_scale")


@dataclass(frozen=True)
class Settings:
    options: Options = field(default_factory=Options)
    recurrent_scale: float = 1  # of the weights
    input_scales: Mapping[str, float] = field(default_factory=dict)  # by population
    trainable: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def configured_dt_ms(graph: Graph, default: float) -> float:
    run = graph.config.owner("run").section("run")
    with naming(run.file, InputError):
        return require_positive("run.dt", run.values.get("dt", default))


def read_settings(graph: Graph) -> Settings:
    section = graph.config.cell_settings()
    given, inputs = section.values, graph.config.owner("inputs").entries("inputs")
    by_population = {name: x for x in inputs if isinstance(name := x.values.get("node_set"), str)}
    unread = [name for name in given if name not in (*_OPTIONS, *_READ_ELSEWHERE)]
    with naming(section.file, InputError):
        if given.get("synaptic_basis_weights") is not None:
            raise FileError("`synaptic_basis_weights` is not read; move it to `basis_weights_file`")
        return Settings(
            Options(**{ours: given[name] for name, ours in _OPTIONS.items() if name in given}),
            require_real("recurrent_weight_scale", given.get("recurrent_weight_scale", 1)),
            {
                name: require_real("weight_scale", entry.values.get("weight_scale", 1))
                for name, entry in by_population.items()
            },
            tuple(name for name, entry in by_population.items() if entry.get("trainable", bool)),
            (f"the `rnn_cell_params` {listed(unread)} are not read",) * bool(unread),
        )
