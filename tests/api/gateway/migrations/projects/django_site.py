"""Django's own applications and nothing else. It takes `manage.py`'s arguments."""

import os
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import execute_from_command_line

url = urlsplit(os.environ["DATABASE_URL"])
database = {"NAME": url.path[1:], "USER": url.username, "PASSWORD": url.password}
settings.configure(
    DATABASES={
        "default": database
        | {"ENGINE": "django.db.backends.postgresql", "HOST": url.hostname, "PORT": url.port}
    },
    INSTALLED_APPS=[f"django.contrib.{it}" for it in ("auth", "contenttypes", "sessions")],
)
execute_from_command_line()
