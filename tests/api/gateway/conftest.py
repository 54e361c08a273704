from support.gateway import gate, gateway  # noqa: F401
