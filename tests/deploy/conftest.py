import pytest
import yaml

from retainer.local import downloads
from retainer.schemas.errors import RetainerError
from tests.deploy.images import DEPLOY


def from_conda(package, versions, program):
    try:
        return downloads._from_conda(package, versions, setting="") / "bin" / program
    except RetainerError as error:
        pytest.fail(str(error).splitlines()[0])  # the rest is advice about servers


@pytest.fixture(scope="session")
def helm():
    return from_conda("kubernetes-helm", "4.*", "helm")


@pytest.fixture(scope="session")
def docker_compose():
    return from_conda("docker-compose", "5.*", "docker-compose")


@pytest.fixture(scope="session")
def chart_values():
    return yaml.safe_load((DEPLOY / "chart/values.yaml").read_text())
