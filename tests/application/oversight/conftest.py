from support.oversight import bot, clock, db, novice  # noqa: F401
