from contextlib import closing

import pytest

from support.migrations import Shop


@pytest.fixture
def shop(world, postgres):
    with closing(Shop(world, postgres)) as shop:
        yield shop
