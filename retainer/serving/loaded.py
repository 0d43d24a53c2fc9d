"""The versions that the built-in server has in memory, kept in step with the repository."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import structlog

from retainer.schemas.contract import ModelName
from retainer.schemas.errors import RetainerError
from retainer.serving.repository import CONFIG_NAME, ModelRepository, Served
from retainer.serving.saved_model import SavedModel

log = structlog.get_logger()


@dataclass(frozen=True)
class LoadedModel:
    versions: dict[int, SavedModel] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)


class LoadedModels:
    def __init__(self, repository: ModelRepository) -> None:
        self._repository = repository
        # Replaced as a whole, so that requests on other threads never see half a change.
        self.models: dict[str, LoadedModel] = {}
        self.failures: dict[tuple[str, int], str] = {}

    def sync(self) -> None:
        """Loads and warms what is new, then moves labels and drops the rest, in one step."""
        served = self._repository.served()
        if has_config := (self._repository.root / CONFIG_NAME).exists():
            self._check_labels(served)
        wanted = [(model, version) for model, entry in served.items() for version in entry.versions]
        self.failures = {key: why for key, why in self.failures.items() if key in wanted}
        with ThreadPoolExecutor() as pool:
            found = dict(zip(wanted, pool.map(lambda key: self._get(*key), wanted), strict=True))

        models: dict[str, LoadedModel] = {}
        for model, entry in served.items():
            versions = {v: saved for v in entry.versions if (saved := found[model, v])}
            before = self.models.get(model)
            if before and not has_config and not versions:
                models[model] = before  # the highest version failed to load
            else:
                models[model] = LoadedModel(versions, entry.labels)
        self.models = models

    def _check_labels(self, served: dict[ModelName, Served]) -> None:
        """As TensorFlow Serving does with --allow_version_labels_for_unavailable_models.

        A new label may name any version, but one in use moves only to a loaded version. It checks
        before it loads anything, and so refuses that config, for all models, at every poll.
        """
        for model, entry in served.items():
            loaded = self.models.get(model, LoadedModel())
            for label, version in entry.labels.items():
                if loaded.labels.get(label, version) != version and version not in loaded.versions:
                    raise RetainerError(
                        f"The label '{label}' cannot move to version {version} of {model}, which "
                        "is not loaded. Restart this server to take up the config."
                    )

    def _get(self, model: ModelName, version: int) -> SavedModel | None:
        if saved := self.models.get(model, LoadedModel()).versions.get(version):
            return saved
        folder = self._repository.folder(model, version)
        if (model, version) in self.failures or not (folder / "saved_model.pb").exists():
            return None
        try:
            # Requests run side by side; splitting each of them as well only costs CPU.
            saved = SavedModel(folder, on_callers_thread=True)
            saved.warm_up()
        except Exception as error:  # a broken folder must not take the live versions down
            self.failures[model, version] = str(error)
            log.error("version_failed", model=model, version=version, error=str(error))
            return None
        log.info("version_loaded", model=model, version=version)
        return saved
