"""A `Predictor` that runs the repository's live versions here, with no server."""

from retainer.schemas.contract import LIVE_LABEL, ModelName, ServedVersion, Tensors
from retainer.serving.parts import join_parts, split_rows
from retainer.serving.repository import ModelRepository
from retainer.serving.saved_model import SavedModel


class InProcessPredictor:
    def __init__(
        self, repository: ModelRepository, versions: dict[ModelName, int] | None = None
    ) -> None:
        """`versions` stand in for the live ones."""
        live = {model: entry.labels[LIVE_LABEL] for model, entry in repository.served().items()}
        self._versions = live | (versions or {})
        self._saved = {
            model: SavedModel(repository.folder(model, version))
            for model, version in self._versions.items()
        }

    async def resolve(self, model: ModelName, label: str) -> ServedVersion | None:
        if label != LIVE_LABEL or model not in self._saved:
            return None
        return ServedVersion(self._versions[model], self._saved[model].describe())

    async def call(
        self, model: ModelName, version: int, signature: str, inputs: Tensors
    ) -> Tensors:
        return join_parts([self._saved[model].run(signature, part) for part in split_rows(inputs)])
