from support.stores import opened, store, store_url  # noqa: F401
