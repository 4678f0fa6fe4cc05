"""Read config files, and lay them over the defaults."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusebench.api.brian_scripts import BUILT_IN, is_brian_script
from fusebench.api.loading import builtin_names
from fusebench.errors import InputError, located
from fusebench.paths import pipeline_folder
from fusebench.planning.config import Options, own_workloads
from fusebench.planning.yaml_text import parse_yaml
from fusebench.settings import validated

MAX_CONFIG_BYTES = 1 << 20


def read_config(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".py":
        key = "script" if is_brian_script(path) else "file"
        raise InputError(f"{path} is not a config; write one that has `mine: {{{key}: {path}}}`")
    try:
        with located(str(path)), path.open("rb") as file:
            if path.stat().st_size > MAX_CONFIG_BYTES:
                raise InputError(f"a config may have at most {MAX_CONFIG_BYTES:,} bytes")
            config = parse_yaml(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if config is None:
        raise InputError(f"{path} sets nothing; leave it out to run the defaults")
    if not isinstance(config, dict):
        raise InputError(f"{path}: expected `key: value` pairs, as in config/config.yaml")
    return config


def merged_config(file: Path | None, preset: str | None, forced: dict[str, Any]) -> dict[str, Any]:
    """The defaults under `file`. The preset and `forced` hold in every section and case."""
    given = read_config(file) if file else {}
    if named := _sections(given):
        given.setdefault("workloads", named)
    config = _over_defaults(given)
    forced = (_shipped(preset) if preset else {}) | forced
    for section in (config[name] for name in _selected_sections(config)):
        cases = section.get("cases")
        for entry in [section, *(cases if isinstance(cases, list) else [])]:
            if isinstance(entry, dict):
                entry |= {key: value for key, value in forced.items() if key in entry}
    return config | forced


def checked_options(given: Mapping[str, Any]) -> Options:
    """The defaults under those of a command line."""
    defaults = {key: x for key, x in _shipped("config").items() if key in Options.model_fields}
    return validated(Options, defaults | dict(given))


def snakemake_config(files: Sequence[Path], settings: Sequence[str]) -> dict[str, Any]:
    """The defaults under each `--configfile`, and under the `key=value` pairs of `--config`.

    Snakemake has read them too, but its values have lost their spelling.
    """
    layers = [*map(read_config, files), *map(_setting, settings)]
    defaults = _shipped("config")
    given: dict[str, Any] = functools.reduce(_merged, layers, {})
    given.setdefault("workloads", list(dict.fromkeys(defaults["workloads"] + _sections(given))))
    return _over_defaults(given)


def unused_builtin_sections(config: Mapping[str, Any]) -> list[str]:
    """Those that differ from the defaults, so that someone wrote them, and that will not run."""
    defaults, used = _shipped("config"), [*_selected_sections(config), *own_workloads(config)]
    unused = (name for name in builtin_names() if name in config and name not in used)
    return [name for name in unused if config[name] != defaults.get(name)]


def _shipped(name: str) -> dict[str, Any]:
    return read_config(pipeline_folder() / f"config/{name}.yaml")


def _over_defaults(given: dict[str, Any]) -> dict[str, Any]:
    """A script is measured as the built-in ones are, unless its section says otherwise."""
    defaults = _shipped("config")
    for name in own_workloads(given, {"script"}):
        defaults[name] = {k: x for k, x in _shipped("config")[BUILT_IN].items() if k != "cases"}
    return dict(_merged(defaults, given))


def _setting(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    with located(f"--config {key}"):
        return {key: parse_yaml(value)}


def _sections(given: Mapping[str, Any]) -> list[str]:
    names = {*own_workloads(given), *builtin_names()}
    return [key for key in given if key in names]


def _selected_sections(config: Mapping[str, Any]) -> list[str]:
    """The config has not been validated yet, so `workloads` may hold anything."""
    listed = config["workloads"] if isinstance(config["workloads"], list) else [config["workloads"]]
    names = {str(name).lower() for name in listed}
    return [key for key, x in config.items() if key.lower() in names and isinstance(x, dict)]


def _merged(defaults: Any, given: Any) -> Any:
    """Mappings merge at every depth."""
    if not (isinstance(defaults, dict) and isinstance(given, dict)):
        return given
    return defaults | {key: _merged(defaults.get(key), value) for key, value in given.items()}
