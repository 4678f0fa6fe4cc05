"""The model's constants, and the arrays that follow from them.

The values are those of INM-6/microcircuit-PD14-model. A vector has an entry for each population,
and a matrix is [target, source].
"""

import math
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_choice, require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MAX_REFRACTORY_STEPS, MILLI, whole_steps
from spikefuse.stepping.memory import read_only

Background = Literal["poisson", "constant"]
Reals = NDArray[np.float64]

POPULATIONS = ("L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I")
_FULL_SIZES = (20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948)
_EXTERNAL_IN_DEGREES = (1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100)
_PUBLISHED_RATES_HZ = (0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829)
_INITIAL_MEAN_MV = (-68.28, -63.16, -63.33, -63.45, -63.11, -61.66, -66.72, -61.43)
_INITIAL_SD_MV = (5.36, 4.57, 4.74, 4.94, 4.94, 4.55, 5.46, 4.48)
_PROBABILITIES = (  # that a pair of neurons has at least one synapse
    (0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0000, 0.0076, 0.0000),
    (0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0000, 0.0042, 0.0000),
    (0.0077, 0.0059, 0.0497, 0.1350, 0.0067, 0.0003, 0.0453, 0.0000),
    (0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0000, 0.1057, 0.0000),
    (0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0000),
    (0.0548, 0.0269, 0.0257, 0.0022, 0.0600, 0.3158, 0.0086, 0.0000),
    (0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252),
    (0.0364, 0.0010, 0.0034, 0.0005, 0.0277, 0.0080, 0.0658, 0.1443),
)
_FROM_EXCITATORY = np.tile([True, False], (8, 4))
_POSITIVE = (
    *("in_degree_scale", "dt_ms", "capacitance_pf"),
    *("tau_membrane_ms", "tau_synapse_ms", "psp_mv"),
)
_NOT_NEGATIVE = ("background_hz", "inhibitory_gain", "weight_relative_sd", "delay_relative_sd")


class Propagators(NamedTuple):
    """The exact step, with v in mV above rest and currents in pA.

    v <- membrane v + synapse_to_membrane current + constant_to_membrane constant current, and
    then current <- synapse current + the weights that arrive.
    """

    membrane: float
    synapse: float
    synapse_to_membrane: float
    constant_to_membrane: float


@dataclass(frozen=True, kw_only=True)
class Model:
    """Leaky integrate-and-fire neurons with exponential currents, as NEST's iaf_psc_exp."""

    populations: ClassVar[tuple[str, ...]] = POPULATIONS

    scale: float = 1  # of the number of neurons
    in_degree_scale: float = 1  # of each neuron's synapses; weights and a current make up for it
    background: Background = "poisson"  # or its mean, as a "constant" current
    background_hz: float = 8  # at each external synapse
    dt_ms: float = 0.1
    capacitance_pf: float = 250
    tau_membrane_ms: float = 10
    tau_synapse_ms: float = 0.5
    refractory_ms: float = 2
    rest_mv: float = -65
    reset_mv: float = -65
    threshold_mv: float = -50
    psp_mv: float = 0.15  # the peak after a mean excitatory synapse; twice that from L4E to L23E
    inhibitory_gain: float = 4  # an inhibitory weight over an excitatory one, in magnitude
    weight_relative_sd: float = 0.1
    excitatory_delay_ms: float = 1.5
    inhibitory_delay_ms: float = 0.75
    delay_relative_sd: float = 0.5

    def __post_init__(self) -> None:
        require_choice("background", self.background, get_args(Background))
        for name, value in asdict(self).items():
            if name != "background":
                check = require_positive if name in _POSITIVE else require_real
                object.__setattr__(self, name, check(name, value))
        for name in _NOT_NEGATIVE:
            if (value := getattr(self, name)) < 0:
                raise InputError(f"`{name}` must not be negative, as {value:g} is")
        for name in ("excitatory_delay_ms", "inhibitory_delay_ms"):
            if getattr(self, name) < self.dt_ms:
                raise InputError(f"`{name}` must be at least one step of {self.dt_ms:g} ms")
        if not 0.001 <= self.scale <= 100:
            raise InputError(f"`scale` must lie from 0.001 to 100, not at {self.scale:g}")
        if self.in_degree_scale > 1:
            raise InputError(f"`in_degree_scale` must be at most 1, not {self.in_degree_scale:g}")
        if self.reset_mv >= self.threshold_mv:
            raise InputError("`reset_mv` must lie below `threshold_mv`")
        if math.isclose(self.tau_synapse_ms, self.tau_membrane_ms, rel_tol=1e-6):
            raise InputError("`tau_synapse_ms` must differ from `tau_membrane_ms`")
        _ = self.refractory_steps

    @property
    def sizes(self) -> NDArray[np.int64]:
        return read_only(np.asarray(np.rint(np.multiply(_FULL_SIZES, self.scale)), np.int64))

    @property
    def starts(self) -> NDArray[np.int64]:
        """Population p has the neurons from starts[p] up to starts[p + 1]."""
        return read_only(np.concatenate([[0], self.sizes.cumsum()]))

    @property
    def neurons(self) -> int:
        return int(self.sizes.sum())

    @property
    def synapse_counts(self) -> NDArray[np.int64]:
        """Each synapse draws its source and its target uniformly, with replacement."""
        counts = _full_synapse_counts() * self.scale * self.in_degree_scale
        return read_only(np.asarray(np.rint(counts), np.int64))

    @property
    def synapses(self) -> int:
        return int(self.synapse_counts.sum())

    @property
    def weight_mean_pa(self) -> Reals:
        """Of a normal distribution. A weight of the other sign is drawn again."""
        return read_only(self._full_weights_pa / math.sqrt(self.in_degree_scale))

    @property
    def weight_sd_pa(self) -> Reals:
        return read_only(abs(self.weight_mean_pa) * self.weight_relative_sd)

    @property
    def delay_mean_ms(self) -> Reals:
        """Of a normal distribution. A delay below half a step is drawn again, and all rounded."""
        delays = np.where(_FROM_EXCITATORY, self.excitatory_delay_ms, self.inhibitory_delay_ms)
        return read_only(delays)

    @property
    def delay_sd_ms(self) -> Reals:
        return read_only(self.delay_mean_ms * self.delay_relative_sd)

    @property
    def background_rates_hz(self) -> Reals:
        """Of the Poisson spikes that one neuron receives. They are 0 for constant input."""
        in_degrees = np.rint(np.multiply(_EXTERNAL_IN_DEGREES, self.in_degree_scale))
        return read_only(in_degrees * self.background_hz * (self.background == "poisson"))

    @property
    def background_weight_pa(self) -> float:
        return self._psc_pa / math.sqrt(self.in_degree_scale)

    @property
    def constant_currents_pa(self) -> Reals:
        """The constant background, and the mean input that a smaller in-degree takes away."""
        seconds, lost = self.tau_synapse_ms * MILLI, 1 - math.sqrt(self.in_degree_scale)
        in_degrees = _full_synapse_counts() / np.array(_FULL_SIZES)[:, None]
        recurrent = (in_degrees * self._full_weights_pa) @ self.published_rates_hz
        external = np.multiply(_EXTERNAL_IN_DEGREES, self.background_hz * self._psc_pa)
        share = lost if self.background == "poisson" else 1
        return read_only(seconds * (lost * recurrent + share * external))

    @property
    def initial_mean_mv(self) -> Reals:
        """Of normal distributions that are close to the stationary ones."""
        return read_only(np.array(_INITIAL_MEAN_MV))

    @property
    def initial_sd_mv(self) -> Reals:
        return read_only(np.array(_INITIAL_SD_MV))

    @property
    def published_rates_hz(self) -> Reals:
        """Of one run of NEST at full scale, with the default constants."""
        return read_only(np.array(_PUBLISHED_RATES_HZ))

    @property
    def refractory_steps(self) -> int:
        """The steps after that of a spike in which the voltage stays at `reset_mv`."""
        most = MAX_REFRACTORY_STEPS - 1
        return whole_steps("refractory_ms", self.refractory_ms, self.dt_ms, 0, most)

    @property
    def propagators(self) -> Propagators:
        slow, fast = self.tau_membrane_ms, self.tau_synapse_ms
        return Propagators(
            math.exp(-self.dt_ms / slow),
            math.exp(-self.dt_ms / fast),
            self._response_mv(self.dt_ms),
            -math.expm1(-self.dt_ms / slow) * slow / self.capacitance_pf,
        )

    def _response_mv(self, t_ms: float) -> float:
        """Of a resting neuron, that long after a weight of 1 pA arrived."""
        slow, fast = self.tau_membrane_ms, self.tau_synapse_ms
        shape = math.exp(-t_ms / slow) - math.exp(-t_ms / fast)
        return shape / (1 / fast - 1 / slow) / self.capacitance_pf

    @property
    def _psc_pa(self) -> float:
        """The weight whose response peaks at `psp_mv`."""
        slow, fast = self.tau_membrane_ms, self.tau_synapse_ms
        return self.psp_mv / self._response_mv(math.log(slow / fast) / (1 / fast - 1 / slow))

    @property
    def _full_weights_pa(self) -> Reals:
        weights: Reals = np.where(_FROM_EXCITATORY, 1, -self.inhibitory_gain) * self._psc_pa
        weights[POPULATIONS.index("L23E"), POPULATIONS.index("L4E")] *= 2
        return weights


def _full_synapse_counts() -> Reals:
    """As many draws with replacement as leave a pair connected with its probability."""
    pairs = np.outer(_FULL_SIZES, _FULL_SIZES)
    return np.asarray(np.log1p(-np.array(_PROBABILITIES)) / np.log1p(-1 / pairs))
