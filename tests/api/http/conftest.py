from support.served import scene, served  # noqa: F401
