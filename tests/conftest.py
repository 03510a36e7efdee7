import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from servers import refusing_address

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets named by SENSORCAST_TEST_DATA."""
    folder = os.environ.get("SENSORCAST_TEST_DATA")
    if not folder:
        pytest.skip("SENSORCAST_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def no_real_downloads():
    """Whatever a test would download is asked of a loopback port that refuses."""
    with refusing_address() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SENSORCAST_MIRROR", address)
        yield
