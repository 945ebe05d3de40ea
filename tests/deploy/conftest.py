import contextlib
import os

import pytest

from tests.deploy.images import Images
from tests.support import tool


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    if not (tool("buildah") and tool("mmdebstrap") and os.geteuid() == 0):
        pytest.skip("needs root on Debian, with buildah and mmdebstrap, which `make test-slow` installs")
    with contextlib.closing(Images(tmp_path_factory.mktemp("images"))) as images:
        yield images


@pytest.fixture(scope="session")
def images(storage):
    storage.build()
    return storage
