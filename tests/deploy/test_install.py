"""The declared dependencies, and the wheel in an environment of its own."""

import ast
import importlib.metadata
import os
import sys
import tomllib
import zipfile

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.images import DEPLOY, ROOT, build, run, steps
from tests.deployment import cache_with

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
LOADED_BY_OTHERS = {"cramjam", "grpcio-tools", "tzdata"}


@pytest.fixture(scope="module")
def full_image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    build("build-full", folder)
    return folder


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_code_imports():
    modules = {
        name for path in (ROOT / "retainer").rglob("*.py") for name in imported_modules(path)
    }
    modules -= {*sys.stdlib_module_names, "retainer", "pydantic_core"}
    providers = importlib.metadata.packages_distributions()
    used = {canonicalize_name(name) for module in modules for name in providers[module]}
    assert used | LOADED_BY_OTHERS == {Requirement(line).name for line in PROJECT["dependencies"]}


def test_the_worker_group_has_the_same_bounds():
    assert set(PYPROJECT["dependency-groups"]["worker"]) < set(PROJECT["dependencies"])


def test_the_constraints_pin_every_requirement_and_name_no_address():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert not any("://" in line or line.startswith("-") for line in lines)
    pins = [line.split()[0].split("==") for line in lines if not line.startswith("#")]
    for declared in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for wanted in map(Requirement, declared):
            versions = [version for name, version in pins if name == wanted.name]
            assert versions, f"{wanted} is not pinned: run `make constraints`"
            assert all(version in wanted.specifier for version in versions), wanted


def test_the_chart_and_the_changelog_have_this_version():
    chart = yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())
    assert chart["appVersion"] == PROJECT["version"]
    assert f"## {PROJECT['version']}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("target", ["worker", "full"])
def test_an_image_takes_its_own_environment_and_is_not_root(target):
    assert f"COPY --from=build-{target} /opt/retainer /opt/retainer" in steps(target)
    assert [step for step in steps(target) if step.startswith("USER")] == ["USER 10001:10001"]


def test_the_wheel_holds_every_file_of_the_package_and_the_licence(full_image):
    (wheel,) = (full_image / "src/dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    files = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "retainer").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in packed if ".dist-info/" not in name} == files
    assert any(name.endswith("/LICENSE") for name in packed)


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel(full_image, tmp_path, models):
    cache = cache_with(models, tmp_path / "cache")
    env = os.environ | {"RETAINER_CACHE": str(cache), "PYTHONPATH": ""}
    retainer = full_image / "environment/bin/retainer"
    demo = run(retainer, "demo", "--exit-after", 1, cwd=tmp_path, env=env)
    assert "Streaming" in demo.stdout
    assert "Traceback" not in demo.stderr
