from support.stores import store_url  # noqa: F401
