"""Finds Java, Redis and Kafka on this machine, or fetches them once into the user's cache."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock
from rich.console import Console

from retainer.schemas.errors import RetainerError

KAFKA_VERSION = "4.4.0"
_KAFKA = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
# The broker's own dependencies bring no logging back end, and a failed start would be silent.
_LOGGER = "org.slf4j:slf4j-simple:1.7.36"


def cache_folder() -> Path:
    folder = Path(os.environ.get("RETAINER_CACHE") or platformdirs.user_cache_path("retainer"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()


def java() -> Path:
    found = _on_path("java", "-version", r'version "(\d+)', at_least=17)
    return found or _from_conda("openjdk", "21.*", "kafka.servers") / "bin" / "java"


def redis_server() -> Path:
    found = _on_path("redis-server", "--version", r"v=(\d+)", at_least=7)
    return found or _from_conda("redis-server", "8.*", "redis.url") / "bin" / "redis-server"


def kafka_classpath() -> str:
    def fetch(folder: Path) -> None:
        import jgo

        folder.mkdir()
        # "!" takes each artifact's own dependency versions, as Maven does.
        for jar in jgo.build(f"{_KAFKA}!+{_LOGGER}!", cache_dir=folder / "jgo").all_jars:
            shutil.copy(jar, folder)
        shutil.rmtree(folder / "jgo")

    wanted = f"Apache Kafka {KAFKA_VERSION} from Maven Central"
    return str(_cached(f"kafka-{KAFKA_VERSION}", wanted, "kafka.servers", fetch) / "*")


def _on_path(program: str, flag: str, major_pattern: str, at_least: int) -> Path | None:
    if (path := shutil.which(program)) is None:
        return None
    answer = subprocess.run([path, flag], capture_output=True, text=True, check=False)
    major = re.search(major_pattern, answer.stdout + answer.stderr)
    return Path(path) if major and int(major[1]) >= at_least else None


def _from_conda(package: str, versions: str, setting: str) -> Path:
    async def install(prefix: Path) -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        spec = f"{package} {versions}"
        records = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
        await rattler.install(records, prefix, cache_folder() / "conda", show_progress=False)

    wanted = f"{package} {versions} from conda-forge"
    return _cached(package, wanted, setting, lambda prefix: asyncio.run(install(prefix)))


def _cached(name: str, wanted: str, setting: str, fetch: Callable[[Path], None]) -> Path:
    folder = cache_folder() / name
    complete = folder / ".complete"
    with FileLock(cache_folder() / f"{name}.lock"):
        if complete.exists():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        console = Console(stderr=True)
        console.print(f"Fetching {wanted}, once, into {folder}", markup=False, soft_wrap=True)
        try:
            with console.status("Downloading"):
                fetch(folder)
        except Exception as error:  # the two resolvers share no error type
            raise RetainerError(
                f"Could not fetch {wanted}: {error}\n"
                f"To use a server of your own, set {setting} in retainer.toml."
            ) from None
        complete.touch()
    return folder
