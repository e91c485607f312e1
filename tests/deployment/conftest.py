import pytest

from tests.deployment.consortia import Consortium


@pytest.fixture
def consortium(tmp_path):
    return Consortium(tmp_path)
