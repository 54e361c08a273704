"""Django's ORM, with its pool. Each step ends as a request does."""

import io
import re
from contextlib import suppress
from functools import wraps

import dj_database_url
import django
from django.conf import settings
from django.core.management import call_command
from django.db import Error, IntegrityError, close_old_connections, connection, models, transaction
from django.db.models.functions import Now
from steps import URL, serve

database = dj_database_url.parse(URL, conn_health_checks=True)
settings.configure(DATABASES={"default": database | {"OPTIONS": {"pool": {"min_size": 1}}}})
django.setup()


class User(models.Model):
    id = models.AutoField(primary_key=True)
    name = models.TextField(unique=True)
    joined_at = models.DateTimeField(db_default=Now())

    class Meta:
        app_label, db_table, ordering = "shop", "users", ("id",)


class Order(models.Model):
    id = models.AutoField(primary_key=True)
    user = models.ForeignKey(User, models.CASCADE)
    note = models.TextField()

    class Meta:
        app_label, db_table, ordering = "shop", "orders", ("id",)


def read():
    found = {
        "plain": User.objects.all(),
        "cursor": User.objects.iterator(chunk_size=1),
        "related": [order.user for order in Order.objects.select_related("user")[:2]],
    }
    return {way: [(it.id, it.name) for it in rows] for way, rows in found.items()}


def describe():
    call_command("inspectdb", "orders", stdout=(source := io.StringIO()))
    assert re.search(r"user = models.ForeignKey\('?Users", source.getvalue()), source.getvalue()
    with connection.cursor() as cursor:
        return [it.name for it in connection.introspection.get_table_description(cursor, "orders")]


@transaction.atomic
def sign_up(name):
    user = User.objects.create(name=name)
    with suppress(IntegrityError), transaction.atomic():
        User.objects.create(name=name)
    return user.id, Order.objects.create(user=user, note="first").id


def add_orders(notes):
    orders = [Order(user_id=1, note=note) for note in notes]
    return [order.id for order in Order.objects.bulk_create(orders, batch_size=4)]


@transaction.atomic
def tidy():
    orders = list(Order.objects.select_for_update().filter(id__lt=3))
    for order in orders:
        order.note = "seen"
    Order.objects.bulk_update(orders, ["note"])
    Order.objects.get(id=3).delete()


def as_a_request(step):
    @wraps(step)
    def handle(*arguments):
        try:
            return step(*arguments)
        finally:
            close_old_connections()

    return handle


steps = map(as_a_request, [read, describe, sign_up, add_orders, tidy])
serve(steps, Error, lambda it: it.__cause__.sqlstate)
connection.close_pool()
