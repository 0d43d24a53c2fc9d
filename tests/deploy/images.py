"""Builds what an image holds without Docker, by running the Dockerfile's COPY and uv steps."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def steps(stage):
    """Its instructions, after those of the stages that it starts from."""
    text = (DEPLOY / "Dockerfile").read_text()
    found = re.search(rf"^FROM (\S+) AS {stage}\n(.*?)(?=^FROM |\Z)", text, re.M | re.S)
    return [*steps(found[1]), *found[2].splitlines()] if found else []


def build(stage, folder):
    """Leaves the stage's /src in `folder`/src. Returns its environment's bin folder."""
    source, environment = folder / "src", folder / "environment"
    source.mkdir(parents=True)
    path = [Path(sys.base_prefix) / "bin", Path(find_uv_bin()).parent, os.environ["PATH"]]
    variables = {"VIRTUAL_ENV": str(environment), "PATH": os.pathsep.join(map(str, path))}
    for step in steps(stage):
        match step.split():
            case ["RUN", "uv", *_]:
                run("sh", "-c", step.removeprefix("RUN "), cwd=source, env=os.environ | variables)
            case ["COPY", ".", "."]:
                admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
                run("cp", "-R", *admitted, source, cwd=ROOT)
            case ["COPY", option, built, to] if option.startswith("--from="):
                build(option.removeprefix("--from="), folder / "other")
                shutil.copytree(folder / "other" / built.lstrip("/"), source / to)
            case ["COPY", *files, to]:
                run("cp", *files, source / to, cwd=ROOT)
    return environment / "bin"
