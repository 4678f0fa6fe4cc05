import tomllib

import yaml
from packaging.requirements import Requirement
from tests.support.project import ROOT

PINS = [x for x in (ROOT / "envs/requirements.txt").read_text().splitlines() if x[0] != "#"]


def test_the_conda_file_has_the_same_pins():
    conda = yaml.safe_load((ROOT / "envs/conda.yaml").read_text())
    assert conda["dependencies"][-1]["pip"] == PINS


def test_every_declared_dependency_has_a_pin_that_satisfies_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = dict(pin.split("==") for pin in PINS)
    for text in project["dependencies"] + project["optional-dependencies"]["cuda"]:
        requirement = Requirement(text)
        assert pinned[requirement.name] in requirement.specifier
