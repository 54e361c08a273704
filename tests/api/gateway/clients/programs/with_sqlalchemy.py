"""SQLAlchemy's ORM, on classes that it reflects from the database."""

from contextlib import suppress

from sqlalchemy import create_engine, inspect, select
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import sessionmaker
from steps import URL, serve

engine = create_engine(URL, pool_pre_ping=True)
Session, Base = sessionmaker(engine), automap_base()
Base.prepare(autoload_with=engine)
User, Order = Base.classes.users, Base.classes.orders


def read():
    users = select(User).order_by(User.id)
    with Session() as session:
        found = {
            "plain": session.scalars(users).all(),
            "cursor": list(session.scalars(users.execution_options(yield_per=1))),
            "related": [session.get(Order, key).users for key in (1, 2)],
        }
        return {way: [(it.id, it.name) for it in rows] for way, rows in found.items()}


def describe():
    inspector = inspect(engine)
    assert [it["referred_table"] for it in inspector.get_foreign_keys("orders")] == ["users"]
    return [column["name"] for column in inspector.get_columns("orders")]


def sign_up(name):
    with Session.begin() as session:
        session.add(user := User(name=name))
        with suppress(IntegrityError), session.begin_nested():
            session.add(User(name=name))
        session.add(order := Order(users=user, note="first"))
        session.flush()
        return user.id, order.id


def add_orders(notes):
    with Session.begin() as session:
        session.add_all(orders := [Order(user_id=1, note=note) for note in notes])
        session.flush()
        return [order.id for order in orders]


def tidy():
    with Session.begin() as session:
        for order in session.scalars(select(Order).where(Order.id < 3).with_for_update()):
            order.note = "seen"
        session.delete(session.get(Order, 3))


serve([read, describe, sign_up, add_orders, tidy], DBAPIError, lambda it: it.orig.sqlstate)
engine.dispose()
