"""The commented settings file that `retainer init` writes."""

from importlib.resources import files

from retainer.settings import files as file_settings
from retainer.settings import training


def example_settings() -> str:
    common = (files(__package__) / "example.toml").read_text(encoding="utf-8")
    return "\n".join(
        part.strip() + "\n" for part in (common, file_settings.EXAMPLE, training.EXAMPLE)
    )
