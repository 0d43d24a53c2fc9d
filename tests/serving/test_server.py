import shutil
from contextlib import contextmanager

import pytest
from tensorflow_serving.apis import predict_pb2
from tensorflow_serving.config import model_server_config_pb2

from retainer.schemas.contract import LIVE_LABEL, SHADOW_LABEL
from retainer.schemas.errors import RetainerError
from retainer.serving import wire
from retainer.serving.client import ServingClient
from retainer.serving.loaded import LoadedModels
from retainer.serving.repository import CONFIG_NAME, ModelRepository
from retainer.serving.server import Services, start_server
from retainer.settings.servers import ServingSettings


@pytest.mark.parametrize(
    ("ours", "official"),
    [
        (wire.PredictRequest, predict_pb2.PredictRequest),
        (wire.PredictResponse, predict_pb2.PredictResponse),
        (wire.ModelServerConfig, model_server_config_pb2.ModelServerConfig),
    ],
)
def test_our_messages_are_a_subset_of_the_official_ones(ours, official):
    def compare(mine, theirs):
        for field in mine.fields:
            other = theirs.fields_by_name[field.name]
            if field.name == "float_val":  # packed numbers travel as one string of bytes
                assert (field.number, field.type, other.is_packed) == (5, field.TYPE_BYTES, True)
                assert (other.number, other.type) == (5, field.TYPE_FLOAT)
                continue
            assert (field.number, field.is_repeated) == (other.number, other.is_repeated)
            same_on_the_wire = (
                {field.TYPE_INT32, field.TYPE_ENUM},
                {field.TYPE_STRING, field.TYPE_BYTES},
            )
            assert field.type == other.type or {field.type, other.type} in same_on_the_wire
            if field.message_type:
                compare(field.message_type, other.message_type)

    compare(ours.DESCRIPTOR, official.DESCRIPTOR)


@contextmanager
def serving(repository):
    loaded = LoadedModels(repository)
    server, port = start_server(Services(loaded), "127.0.0.1:0")
    yield loaded, ServingSettings(address=f"127.0.0.1:{port}")
    server.stop(0)


async def test_new_versions_are_picked_up_and_only_the_first_goes_live(tmp_path, models):
    repository = ModelRepository(tmp_path)

    def publish():
        repository.publish("churn", lambda folder: shutil.copytree(models / "churn" / "1", folder))
        loaded.sync()

    with serving(repository) as (loaded, settings):
        async with ServingClient(settings) as client:
            assert await client.resolve("churn", LIVE_LABEL) is None
            publish()
            publish()
            assert (await client.describe("churn", 2)).version == 2
            assert (await client.resolve("churn", LIVE_LABEL)).version == 1
            assert await client.resolve("churn", SHADOW_LABEL) is None

            # A folder that does not load takes nothing down, even if the config calls it live.
            (tmp_path / "churn" / "3").mkdir()
            (tmp_path / "churn" / "3" / "saved_model.pb").write_bytes(b"broken")
            repository.load("churn", 3)
            loaded.sync()
            assert list(loaded.failures) == [("churn", 3)]
            repository.relabel("churn", {LIVE_LABEL: 3})
            with pytest.raises(RetainerError, match="not loaded"):
                loaded.sync()
            assert (await client.resolve("churn", LIVE_LABEL)).version == 1


def test_a_label_moves_only_to_a_loaded_version_or_the_whole_config_is_refused(tmp_path, models):
    repository = ModelRepository(tmp_path)
    loaded = LoadedModels(repository)

    def publish(model):
        repository.publish(model, lambda folder: shutil.copytree(models / model / "1", folder))

    publish("churn")
    loaded.sync()
    publish("churn")
    repository.relabel("churn", {LIVE_LABEL: 2})
    publish("upgrade")
    for _ in range(2):
        with pytest.raises(RetainerError, match="'live' cannot move to version 2"):
            loaded.sync()
        assert {name: list(it.versions) for name, it in loaded.models.items()} == {"churn": [1]}

    repository.relabel("churn", {LIVE_LABEL: 1, SHADOW_LABEL: 2})  # a new label may name any
    loaded.sync()
    assert loaded.models["churn"].labels == {LIVE_LABEL: 1, SHADOW_LABEL: 2}


async def test_without_a_config_the_highest_version_is_served(tmp_path, models):
    shutil.copytree(models / "churn" / "1", tmp_path / "churn" / "7")
    assert not (tmp_path / CONFIG_NAME).exists()
    with serving(ModelRepository(tmp_path)) as (loaded, settings):
        loaded.sync()
        async with ServingClient(settings) as client:
            assert (await client.resolve("churn", LIVE_LABEL)).version == 7
