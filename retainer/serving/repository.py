"""The model repository: `<model>/<version>/` folders, and the config that says which to serve."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock
from google.protobuf import text_format

from retainer.schemas.contract import LIVE_LABEL, MODELS, Description, ModelName
from retainer.schemas.errors import RetainerError
from retainer.serving.wire import ModelServerConfig

CONFIG_NAME = "models.config"
PREVIOUS_LABEL = "previous"  # what was live before; it stays loaded, so a rollback is immediate

# TensorFlow Serving needs absolute paths, and its container mounts the repository here.
_MOUNT = "/models"
_DESCRIPTION_START = b'{"model":"'


@dataclass
class Served:
    """One model's entry in the config."""

    versions: set[int] = field(default_factory=set)
    labels: dict[str, int] = field(default_factory=dict)
    base_path: str = field(default="", compare=False)  # kept, as a user may have mounted elsewhere


class ModelRepository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, model: ModelName, version: int) -> Path:
        return self.root / model / str(version)

    def versions(self, model: ModelName) -> list[int]:
        folders = (self.root / model).glob("*")
        return sorted(int(folder.name) for folder in folders if folder.name.isdecimal())

    def describe(self, model: ModelName, version: int) -> Description:
        """Without TensorFlow: what `DESCRIBE` answers is a constant, stored as is in the graph."""
        self._require(model, version)
        path = self.folder(model, version) / "saved_model.pb"
        try:
            graph = path.read_bytes()
            text = graph[graph.index(_DESCRIPTION_START) :].decode(errors="replace")
            return msgspec.convert(json.JSONDecoder().raw_decode(text)[0], Description)
        except (OSError, ValueError, msgspec.ValidationError):
            raise RetainerError(f"{path} is missing, damaged or not a Retainer model.") from None

    def standing(self, model: ModelName, version: int) -> str:
        """For the line that announces a new version."""
        is_live = self.served()[model].labels.get(LIVE_LABEL) == version
        return "live" if is_live else "not live: see `retainer models`"

    def served(self) -> dict[ModelName, Served]:
        """Without a config, the highest version of each model, as in TensorFlow Serving."""
        path = self.root / CONFIG_NAME
        if not path.exists():
            highest = {model: self.versions(model)[-1:] for model in MODELS}
            return {
                model: Served({found[0]}, {LIVE_LABEL: found[0]})
                for model, found in highest.items()
                if found
            }
        try:
            config = text_format.Parse(path.read_text(encoding="utf-8"), ModelServerConfig())
        except text_format.ParseError as error:
            raise RetainerError(f"Cannot read {path}: {error}") from None
        return {
            entry.name: Served(
                set(entry.model_version_policy.specific.versions),
                {label.key: label.value for label in entry.version_labels},
                entry.base_path,
            )
            for entry in config.model_config_list.config
        }

    def publish(self, model: ModelName, write: Callable[[Path], None]) -> int:
        """Adds the SavedModel that `write` puts in a folder. Only a model's first goes live."""
        (self.root / model).mkdir(parents=True, exist_ok=True)
        # Servers pick up half-written folders, so it appears by rename.
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=self.root) as staging:
            write(Path(staging) / model)
            with self._editing(model) as served:
                version = max(self.versions(model), default=0) + 1
                (Path(staging) / model).rename(self.folder(model, version))
                served.labels.setdefault(LIVE_LABEL, version)
                served.versions = {version, *served.labels.values()}
        return version

    def load(self, model: ModelName, version: int) -> None:
        """Asks servers to load a version. A label may name it only once they have."""
        self._require(model, version)
        with self._editing(model) as served:
            served.versions.add(version)

    def relabel(self, model: ModelName, labels: dict[str, int | None]) -> None:
        """Sets labels, or removes those given None, and unloads the versions that have none."""
        with self._editing(model) as served:
            wanted = {**served.labels, **labels}
            served.labels = {name: at for name, at in wanted.items() if at is not None}
            served.versions = set(served.labels.values())

    def _require(self, model: ModelName, version: int) -> None:
        if version not in self.versions(model):
            known = ", ".join(map(str, self.versions(model))) or "none"
            raise RetainerError(
                f"{self.root} has no version {version} of {model}. It has: {known}."
            )

    @contextmanager
    def _editing(self, model: ModelName) -> Iterator[Served]:
        with FileLock(self.root / ".lock"):
            served = self.served()
            yield served.setdefault(model, Served())
            staged = self.root / f".{CONFIG_NAME}"
            staged.write_text(_config_text(served), encoding="utf-8")
            staged.replace(self.root / CONFIG_NAME)


def _config_text(served: dict[ModelName, Served]) -> str:
    entries = [
        {
            "name": model,
            "base_path": entry.base_path or f"{_MOUNT}/{model}",
            "model_platform": "tensorflow",
            "model_version_policy": {"specific": {"versions": sorted(entry.versions)}},
            "version_labels": [{"key": key, "value": at} for key, at in entry.labels.items()],
        }
        for model, entry in sorted(served.items())
        if entry.versions
    ]
    return str(
        text_format.MessageToString(ModelServerConfig(model_config_list={"config": entries}))
    )
