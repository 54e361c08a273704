"""Build a small Django site database on SQLite: python django_site.py PATH

Runs Django's own migrations, then seeds it. Keys and values are the same on
every run; only the times differ, as they are relative to now.
"""

import hashlib
import os
import sys
from datetime import timedelta

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

APPS = ["auth", "contenttypes", "sessions", "admin", "sites", "flatpages", "redirects"]
SITES = ["www.example.com", "help.example.com", "promo.example.com"]
PAGES = [
    "about", "contact", "terms", "privacy", "faq", "shipping", "returns", "careers", "press",
    "pricing", "cookies", "accessibility", "spring-sale", "summer-sale", "webinar",
    "help/start", "help/billing", "help/account", "draft-1", "draft-2",
]  # fmt: skip
# name: (pattern of the permissions' codenames, ids of the members)
GROUPS = {
    "Administrators": (".", [1, 2, 3]),
    "Editors": ("_(flatpage|redirect)$", range(4, 9)),
    "Support": ("^view_|^change_user$", range(9, 13)),
    "Customers": (None, range(13, 191)),
    "Newsletter": (None, range(15, 191, 3)),
    "Beta testers": (None, range(20, 191, 10)),
    "Spring campaign": (None, []),
    "Webinar guests": (None, [31, 32, 33]),
}


def digest(text, length):
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def seed_users(now):
    """1-3 are superusers, 1-12 staff; 191-200 signed up and never logged in."""
    from django.contrib.auth.models import Group, Permission, User

    for i in range(1, 201):
        fresh = i > 190
        User.objects.create(
            id=i,
            username=f"user{i}",
            first_name=f"First{i}",
            last_name=f"Last{i}",
            email=f"user{i}@example.com",
            password=f"pbkdf2_sha256$1000000${digest(f's{i}', 22)}${digest(f'p{i}', 43)}=",
            is_superuser=i <= 3,
            is_staff=i <= 12,
            is_active=i % 25 != 0,
            date_joined=now - timedelta(days=201 - i if fresh else 1200 - 5 * i),
            last_login=None if fresh else now - timedelta(days=i * 7 % 180, hours=i),
        )
    for i, (name, (pattern, members)) in enumerate(GROUPS.items(), 1):
        group = Group.objects.create(id=i, name=name)
        if pattern:
            found = Permission.objects.filter(codename__regex=pattern)
            for permission in found.order_by("id"):
                group.permissions.add(permission)
        for member in members:
            group.user_set.add(member)
    for i, codename in [(9, "change_flatpage"), (10, "add_redirect"), (11, "delete_session")]:
        Permission.objects.get(codename=codename).user_set.add(i)


def seed_sessions(now):
    """Sessions 1-90 expired that many days ago; 91-150 are live."""
    from django.contrib.sessions.models import Session

    for i in range(1, 151):
        days = 0.5 - i if i <= 90 else 1 + i % 14
        Session.objects.create(
            session_key=digest(f"k{i}", 32),
            session_data=f"{digest(f'd{i}', 64)}:{digest(f'm{i}', 43)}",
            expire_date=now + timedelta(days=days),
        )


def seed_content():
    from django.contrib.flatpages.models import FlatPage
    from django.contrib.redirects.models import Redirect
    from django.contrib.sites.models import Site

    for i, domain in enumerate(SITES, 1):
        Site.objects.update_or_create(id=i, defaults={"domain": domain, "name": domain})
    for i, slug in enumerate(PAGES, 1):
        title = slug.split("/")[-1].replace("-", " ").capitalize()
        page = FlatPage.objects.create(
            id=i,
            url=f"/{slug}/",
            title=title,
            content=f"<h1>{title}</h1><p>Questions? Write to info@example.com. Open 9 to 5.</p>",
            registration_required=slug.startswith("draft"),
        )
        if not slug.startswith("draft"):
            page.sites.add(2 if slug.startswith("help/") else 1)
    for i in range(1, 41):
        old, site, targets = ("old", 1, PAGES[:12]) if i <= 34 else ("kb", 2, PAGES[15:18])
        Redirect.objects.create(
            id=i,
            site_id=site,
            old_path=f"/{old}/{i}/",
            new_path=f"/{targets[(i - 1) % len(targets)]}/",
        )


def seed_log(now):
    from django.contrib.admin.models import CHANGE, LogEntry
    from django.contrib.auth.models import User
    from django.contrib.contenttypes.models import ContentType
    from django.contrib.flatpages.models import FlatPage

    for i in range(1, 121):
        if i % 2:
            target, field, actor = User.objects.get(id=12 + i), "Email address", 9 + i % 3
        else:
            target, field, actor = FlatPage.objects.get(id=1 + i // 2 % 12), "Content", 1 + i % 7
        LogEntry.objects.create(
            id=i,
            action_time=now - timedelta(days=3 * (121 - i)),
            user_id=actor,
            content_type=ContentType.objects.get_for_model(target),
            object_id=str(target.pk),
            object_repr=str(target),
            action_flag=CHANGE,
            change_message=f'[{{"changed": {{"fields": ["{field}"]}}}}]',
        )


def build(path):
    """Create the database at `path`, which must not exist yet."""
    path = os.fspath(path)
    if os.path.exists(path):
        raise FileExistsError(path)
    if not settings.configured:
        settings.configure(
            INSTALLED_APPS=[f"django.contrib.{app}" for app in APPS],
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": path}},
            SITE_ID=1,
            TIME_ZONE="UTC",
        )
        django.setup()
    connection.settings_dict["NAME"] = path
    try:
        call_command("migrate", verbosity=0)
        now = timezone.now().replace(microsecond=0)
        with transaction.atomic():
            seed_users(now)
            seed_sessions(now)
            seed_content()
            seed_log(now)
    finally:
        connection.close()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python django_site.py PATH")
    build(sys.argv[1])
