import time

import pytest


@pytest.fixture
def in_utc():
    """The screen shows the local clock."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
