"""The demo's models: trained once on simulated subscribers, and kept in the user's cache."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock
from rich.console import Console

import retainer
from retainer.local.downloads import cache_folder
from retainer.local.processes import retainer_command
from retainer.schemas.errors import RetainerError

# Another population than the one that is streamed, so the models have seen nobody's future.
_COMMANDS = (("simulate", "history", "--subscribers", 8000, "--seed", 1), ("train", "history"))
_SHAPED_BY = ("history/simulator", "profiles", "features", "training")


def demo_models(console: Console) -> Path:
    folder = cache_folder() / cache_name()
    with FileLock(cache_folder() / "demo-models.lock"):
        if not folder.exists():
            console.print("Training both models, once. This takes a minute or two.")
            _train_into(folder)
    return folder


def _train_into(folder: Path) -> None:
    # Away from the user's retainer.toml and variables.
    env = {name: value for name, value in os.environ.items() if not name.startswith("RETAINER_")}
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for arguments in _COMMANDS:
            command = [str(part) for part in retainer_command(*arguments)]
            if subprocess.run(command, cwd=scratch, env=env, check=False).returncode:
                raise RetainerError(f"`retainer {arguments[0]}` failed, as it says above.")
        (Path(scratch) / "models").rename(folder)


def cache_name() -> str:
    """It changes with the code that shapes the models."""
    package = Path(retainer.__file__).parent
    sources = sorted(path for part in _SHAPED_BY for path in (package / part).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"demo-models-{digest.hexdigest()[:12]}"
