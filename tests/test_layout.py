"""The directories match the manual. `make lint` enforces the order of the imports."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_source_package_is_listed_for_installation():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    packages = {
        ".".join([package, *path.parent.relative_to(ROOT / directory).parts])
        for package, directory in settings["package-dir"].items()
        for path in (ROOT / directory).rglob("__init__.py")
    }
    assert packages == set(settings["packages"])
