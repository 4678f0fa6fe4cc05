"""The two lobes and their derivatives, in array code for NumPy and CuPy alike."""

from typing import Any

from spikefuse.dipole.placement import library_of

PARAMETER_NAMES = ("amplitude", "sigma_x", "sigma_y", "theta", "x_pos", "y_pos", "x_neg", "y_neg")
PLANES = {"difference": 1, "split": 3}
WIDTHS = slice(1, 3)
Shape = tuple[int, int, int]  # planes, height, width


def to_variables(parameters: Any) -> Any:
    """The solver varies the logarithms of the widths, which keeps them positive."""
    variables = parameters.copy()
    variables[:, WIDTHS] = library_of(parameters).log(parameters[:, WIDTHS])
    return variables


def to_parameters(variables: Any) -> Any:
    parameters = variables.copy()
    parameters[:, WIDTHS] = library_of(variables).exp(variables[:, WIDTHS])
    return parameters


class Lobes:
    """Arrays are [stamp, lobe, row, column], with the positive lobe first."""

    def __init__(self, parameters: Any, shape: Shape) -> None:
        self._xp = xp = library_of(parameters)
        self._shape = shape
        p = parameters[:, :, None, None]
        widths = xp.where(xp.isfinite(p[:, WIDTHS]) & (p[:, WIDTHS] > 0), p[:, WIDTHS], xp.nan)
        self._sigma_x, self._sigma_y = widths[:, :1], widths[:, 1:]
        self._cos, self._sin = xp.cos(p[:, 3:4]), xp.sin(p[:, 3:4])
        y, x = (xp.arange(size, dtype=p.dtype) - (size - 1) / 2 for size in shape[1:])
        dx, dy = x - p[:, 4::2], y[:, None] - p[:, 5::2]
        self._u, self._v = self._cos * dx + self._sin * dy, self._cos * dy - self._sin * dx
        self._along, self._across = self._u / self._sigma_x**2, self._v / self._sigma_y**2
        self._profile = xp.exp(-0.5 * (self._u * self._along + self._v * self._across))
        self._value = p[:, :1] * self._profile

    def prediction(self) -> Any:
        """[stamp, observation]"""
        planes = self._xp.empty((len(self._value), *self._shape), self._value.dtype)
        _combine(self._value, planes)
        return planes.reshape(len(planes), -1)

    def jacobian(self) -> Any:
        """[stamp, variable, observation]"""
        g, u, v, sigma_x, sigma_y = self._value, self._u, self._v, self._sigma_x, self._sigma_y
        rows = self._xp.zeros((len(g), 8, *self._shape), g.dtype)
        _combine(self._profile, rows[:, 0])
        # Left unsimplified, so that a width whose cube is out of range stops or freezes.
        _combine(g * u * u * (sigma_x / sigma_x**3), rows[:, 1])
        _combine(g * v * v * (sigma_y / sigma_y**3), rows[:, 2])
        _combine(g * u * v * (1 / sigma_y**2 - 1 / sigma_x**2), rows[:, 3])
        by_x = g * (self._cos * self._along - self._sin * self._across)
        by_y = g * (self._sin * self._along + self._cos * self._across)
        for positive, negative, lobes in ((4, 6, by_x), (5, 7, by_y)):
            rows[:, positive, 0], rows[:, negative, 0] = lobes[:, 0], -lobes[:, 1]
            if self._shape[0] > 1:
                rows[:, positive, 1], rows[:, negative, 2] = lobes[:, 0], lobes[:, 1]
        return rows.reshape(len(g), 8, -1)


def _combine(lobes: Any, planes: Any) -> None:
    planes[:, 0] = lobes[:, 0] - lobes[:, 1]
    if planes.shape[1] > 1:
        planes[:, 1:] = lobes
