"""The versions that the built-in server has in memory, kept in step with the repository."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import structlog

from retainer.schemas.contract import ModelName
from retainer.serving.repository import ModelRepository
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
        wanted = [(model, version) for model, entry in served.items() for version in entry.versions]
        self.failures = {key: why for key, why in self.failures.items() if key in wanted}
        with ThreadPoolExecutor() as pool:
            found = dict(zip(wanted, pool.map(lambda key: self._get(*key), wanted), strict=True))

        models: dict[str, LoadedModel] = {}
        for model, entry in served.items():
            versions = {v: saved for v in entry.versions if (saved := found[model, v])}
            before = self.models.get(model)
            if before and not versions.keys() >= set(entry.labels.values()):
                # As in TensorFlow Serving, a label does not move to a version that failed to load.
                models[model] = LoadedModel(before.versions | versions, before.labels)
            else:
                models[model] = LoadedModel(versions, entry.labels)
        self.models = models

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
