"""Keep the statements of what Brian would run in each step, in place of its own compiled code."""

from collections.abc import Callable, Mapping
from typing import Any

from brian2.codegen.codeobject import CodeObject
from brian2.codegen.generators.base import CodeGenerator
from brian2.core.names import find_name
from brian2.core.preferences import prefs

# The templates of all that runs in a step, but for multicompartment neurons.
STEP_TEMPLATES = frozenset({
    "stateupdate", "threshold", "reset", "synapses", "synapses_push_spikes", "summed_variable",
    "spikegenerator", "spikemonitor", "statemonitor", "ratemonitor",
})  # fmt: skip


class Statements(CodeGenerator):  # type: ignore[misc]
    """Brian's own analysis, with its checks and warnings, up to where a language would come in."""

    class_name = "spikefuse"
    scalar: list[Any]
    vector: list[Any]

    def translate_statement_sequence(
        self, scalar: Mapping[Any, Any], vector: Mapping[Any, Any]
    ) -> None:
        self.scalar, self.vector = list(scalar[None]), list(vector[None])
        for statements in (self.scalar, self.vector):
            self.array_read_write(statements)  # which refuses forbidden writes to shared variables


class StepCode(CodeObject):  # type: ignore[misc]
    """Called by itself, as in `record_single_timestep`, it runs Brian's code on the host."""

    def __init__(self, on_host: Callable[[], Any], template: Any, **given: Any) -> None:
        self._make_on_host, self._on_host = on_host, None
        self.keywords = given["template_kwds"] or {}
        owner, variables, indices = given["owner"], given["variables"], given["variable_indices"]
        name = find_name(given["name"])
        self.statements = Statements(
            variables,
            indices,
            owner,
            template.iterate_all,
            given["codeobj_class"],
            name,
            given["template_name"],
            given["override_conditional_write"],
            template.allows_scalar_write,
        )
        self.statements.translate(given["abstract_code"], prefs.core.default_float_dtype)
        super().__init__(owner, None, variables, indices, given["template_name"], "", {}, name)
        self.statements.owner = self.owner

    def compile_block(self, block: str) -> None:
        """The engine compiles all code objects of a run together."""

    def run_block(self, block: str) -> None:
        match block, self.template_name:
            case "before_run", "synapses_push_spikes":
                self.owner.initialise_queue()
            case "after_run", "threshold":
                self.keywords["eventspace_variable"].get_value()[-1] = 0
            case "run", _:
                self._on_host = self._on_host or self._make_on_host()
                self._on_host()

    def __call__(self) -> None:
        self.run()
