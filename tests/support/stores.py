"""Fixtures that run a folder's tests on both of the store's engines."""

import pytest

from safety_ledger.infrastructure.store.factory import open_store


@pytest.fixture
def store_url(each_store):
    return each_store


@pytest.fixture
def opened(tmp_path):
    """Opens a store as one more server would, and closes it after the test."""
    stores = []

    def opened(url):
        stores.append(open_store(tmp_path, url))
        return stores[-1]

    yield opened
    for store in stores:
        store.close()


@pytest.fixture
def store(opened, store_url):
    return opened(store_url)
