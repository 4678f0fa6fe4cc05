"""Expand the config's arm entries into variants: an arm with its options, revision and setting."""

import inspect
import os
import shutil
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fusebench.api.kernels import SUFFIXES
from fusebench.api.workload import Arm, GateKind, Workload
from fusebench.errors import InputError, located, require_known
from fusebench.planning import git
from fusebench.planning.config import ArmEntry
from fusebench.planning.disclosure import Disclosure
from fusebench.planning.files import find_file, require_file
from fusebench.planning.parameters import option_model
from fusebench.planning.specs import Origin, Parameters
from fusebench.planning.sweeps import points, swept_keys
from fusebench.settings import validated

MAX_ARMS = 100  # of one workload


@dataclass(frozen=True)
class Variant:
    name: str
    use: str
    role: str
    description: str
    gate_kind: GateKind
    options: Parameters  # only those that are set, since a revision has its own defaults
    origin: Origin
    revision: str | None  # as it was typed
    data: str
    has_sources: bool
    build_options: Parameters | None  # those that its `build` gets, if it has one
    has_prepare: bool
    probes: bool
    skip_reason: str
    copy_of: str | None = None
    screen: str | None = None  # the entry whose variants it competes with
    swept: Parameters = field(default_factory=dict)  # the options that tell it from those, as shown
    profile: bool = False

    def control(self) -> "Variant":
        return replace(
            self,
            name=f"{self.name} (control)",
            role="control",
            description=f"A second copy of {self.name}, which should be just as fast.",
            probes=False,
            copy_of=self.name,
            screen=None,
        )


class Variants:
    """Those of one workload. A name stands for the same variant in every case."""

    def __init__(
        self,
        workload: Workload,
        parameters: Collection[str],
        folder: Path,
        device_type: str,
        bases: Sequence[Path],
        disclosure: Disclosure,
    ) -> None:
        self._workload, self._parameters, self._folder = workload, parameters, folder
        self._device_type, self._bases, self._shown = device_type, bases, disclosure.values
        self._entries: dict[str, tuple[ArmEntry, list[Variant]]] = {}

    def expand(self, entries: Sequence[ArmEntry], where: str) -> list[tuple[Variant, int | None]]:
        """Each variant, with the warm-ups that its entry or an earlier one of its name sets."""
        found = []
        for entry in entries:
            if entry.name not in self._entries:
                self._entries[entry.name] = entry, self._variants(entry, f"{where}[{entry.name}]")
            first, variants = self._entries[entry.name]
            if any(
                getattr(entry, k) != getattr(first, k) for k in entry.model_fields_set - {"warmups"}
            ):
                raise InputError(
                    f"{where}: `{entry.name}` was defined differently before; give this one "
                    f"another name and `use: {variants[0].use}`"
                )
            warmups = first.warmups if entry.warmups is None else entry.warmups
            found += [(variant, warmups) for variant in variants]
        return found

    def _variants(self, entry: ArmEntry, where: str) -> list[Variant]:
        use = entry.use or entry.name
        with located(where):
            require_known(use, self._workload.arms, "arm")
            arm = self._workload.arms[use]
            _require_sound_screen(entry)
            origin, skip_reason = self._origin(entry), self._skip_reason(arm)
        model = option_model(arm, self._parameters)
        with located(f"{where}: `after_build`"):
            for key in arm.after_build:
                require_known(key, model.model_fields, "option")
        earlier = [variant for _, variants in self._entries.values() for variant in variants]
        variants: list[Variant] = []
        where += ".options"
        implied = {"profile": True} if entry.profile and "profile" in model.model_fields else {}
        for point in points(entry.options, MAX_ARMS - len(earlier), where, f"{MAX_ARMS} arms"):
            given = validated(model, implied | point, where)
            options = given.model_dump(mode="json", exclude_unset=True)
            swept = self._shown({key: options[key] for key in swept_keys(entry.options)})
            name = entry.name + "".join(f" {key}={value}" for key, value in swept.items())
            if any(other.name == name for other in earlier + variants) or name.endswith(
                "(control)"
            ):
                raise InputError(f"{where}: two arms would be called `{name}`")
            for_build = {key: x for key, x in options.items() if key not in arm.after_build}
            variant = Variant(
                name=name,
                use=use,
                role=entry.role or arm.role,
                description=arm.description or _first_paragraph(arm.function),
                gate_kind=self._workload.gate_kind(use),
                options=options,
                origin=origin,
                revision=entry.revision,
                data=arm.data,
                has_sources=bool(arm.sources),
                build_options=for_build if arm.build else None,
                has_prepare=arm.prepare is not None,
                probes=entry.probes and not entry.profile,
                skip_reason=skip_reason,
                screen=entry.name if entry.screen else None,
                swept=swept,
                profile=entry.profile,
            )
            variants.append(variant)
        return variants

    def _skip_reason(self, arm: Arm) -> str:
        names = [str(name) for name in arm.sources] if isinstance(arm.sources, Sequence) else []
        for name in names:
            if Path(name).suffix not in SUFFIXES.values():
                raise InputError(f"{name} is neither a .cu nor a .cpp file")
            require_file(name, [self._folder])
        no_source = names and not any(name.endswith(SUFFIXES[self._device_type]) for name in names)
        if no_source or arm.device not in ("any", self._device_type):
            return "it needs a GPU" if self._device_type == "cpu" else "it runs only on the CPU"
        return ""

    def _origin(self, entry: ArmEntry) -> Origin:
        origin = Origin(env=entry.env)
        if entry.revision:
            named = entry.repository and require_file(entry.repository, self._bases)
            root, commit = git.resolve(named or self._folder, entry.revision)
            origin = replace(origin, commit=commit, repository=str(root))
        elif entry.repository:
            raise InputError("`repository` needs a `revision`")
        if entry.python:
            on_path = None if os.sep in entry.python else shutil.which(entry.python)
            python = on_path or find_file(entry.python, self._bases)
            origin = replace(
                origin, python=str(python), python_version=_version(python, entry.python)
            )
        return origin


def _require_sound_screen(entry: ArmEntry) -> None:
    if entry.screen and entry.profile:
        raise InputError("a profiled arm cannot win a screen; set either `screen` or `profile`")
    if entry.screen and not swept_keys(entry.options):
        raise InputError("`screen` chooses among variants, so `options` needs a list of values")


def _first_paragraph(function: object) -> str:
    text = inspect.getdoc(function) if inspect.isfunction(function) else ""
    return " ".join((text or "").split("\n\n")[0].split())


def _version(python: str | Path | None, typed: str) -> str:
    if python is None:
        raise InputError(f"the interpreter {typed} does not exist")
    try:
        # Only Python 3.11 and later know -P.
        command = [python, "-P", "-c", "import platform; print(platform.python_version())"]
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60, input=""
        )
    except (OSError, subprocess.SubprocessError):
        raise InputError(f"{typed} does not run as Python 3.11 or later") from None
    return done.stdout.strip()
