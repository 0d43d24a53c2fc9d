"""Reads settings from `retainer.toml` and the environment."""

import difflib
import fcntl
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings
from retainer.settings.rules import DEFAULT_RULES

SETTINGS_FILE = Path("retainer.toml")
STATE_FOLDER = Path(".retainer")
# While `up` or `demo` runs, this holds the settings that point at the servers it started.
RUNNING_FILE = STATE_FOLDER / "running.json"

_PREFIX = "RETAINER_"
_NOT_SETTINGS = ("RETAINER_CONFIG", "RETAINER_CACHE", "RETAINER_TEST_")


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__")


class Running(msgspec.Struct):
    settings: dict[str, Any]
    alone: bool = False  # the demo must never send simulated data to the user's own servers


def settings_path() -> Path:
    return Path(os.environ.get("RETAINER_CONFIG", SETTINGS_FILE))


def load_settings() -> Settings:
    """The file, then the environment, then whatever `up` or `demo` has started in this folder."""
    running = _running()
    if running.alone:
        return parse_settings(running.settings)
    # Rules in the file replace the default ones; a variable only changes one.
    defaults = {"rules": {name: rule.model_dump() for name, rule in DEFAULT_RULES.items()}}
    own = merged(defaults | _from_file(settings_path()), _from_environment())
    return parse_settings(merged(own, running.settings))


@contextmanager
def announced(running: Running) -> Iterator[None]:
    """For that long, every command in this folder finds these settings."""
    with RUNNING_FILE.open("wb") as file:
        file.write(msgspec.json.encode(running))
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            RUNNING_FILE.unlink(missing_ok=True)


def parse_settings(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        # A misspelt key also makes the real one missing; the misspelling is the cause.
        cause = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise RetainerError(_one_line(cause)) from None


def _running() -> Running:
    """Its writer keeps the file locked, since the file outlives a process that is killed."""
    with suppress(FileNotFoundError, NotADirectoryError), RUNNING_FILE.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return msgspec.json.decode(file.read(), type=Running)
    return Running({})


def _from_file(path: Path) -> dict[str, Any]:
    if path == SETTINGS_FILE and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise RetainerError(f"Cannot read {path}: {error}") from None


def _from_environment() -> dict[str, Any]:
    for name in os.environ:
        section = name.removeprefix(_PREFIX).partition("__")[0].lower()
        ours = name.startswith(_PREFIX) and not name.startswith(_NOT_SETTINGS)
        if ours and section not in Settings.model_fields:
            raise RetainerError(f"{name} is not a setting. Write them as in RETAINER_REDIS__URL.")
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise RetainerError(f"Cannot read a {_PREFIX} variable: {error}") from None


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: merged(base[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | over | nested


def _one_line(problem: ErrorDetails) -> str:
    """Never quotes the value, which may be a secret."""
    name = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting {name}.{_suggestion(str(problem['loc'][-1]))}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"Setting {name}: {message}" if name else f"Setting {message}"


def _suggestion(key: str) -> str:
    schema = Settings.model_json_schema()
    sections = [schema, *schema["$defs"].values()]
    known = {name for section in sections for name in section.get("properties", ())} - {key}
    close = difflib.get_close_matches(key, known, n=1, cutoff=0.75)
    return f" Did you mean {close[0]}?" if close else ""
