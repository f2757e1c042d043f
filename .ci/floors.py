"""Prints each requirement of pyproject.toml, pinned to the lowest version that it admits."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
for requirement in (*project["dependencies"], *extras):
    if ">=" in requirement:
        print(requirement.replace(">=", "=="))
