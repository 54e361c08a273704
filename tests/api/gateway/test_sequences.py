"""A grant's scope holds for the sequences that a statement draws from."""

from support.gateway import refusal
from support.migrations import MAY_MIGRATE

SCHEMA = """
CREATE SEQUENCE invoice_numbers; CREATE SEQUENCE parcel_numbers;
ALTER TABLE orders ADD parcel int DEFAULT nextval('parcel_numbers');
CREATE FUNCTION next_user() RETURNS int8 LANGUAGE sql AS $$ SELECT nextval('users_id_seq') $$;
CREATE FUNCTION draw(name text) RETURNS int8 LANGUAGE sql AS 'SELECT nextval(name)';
"""
POSITIONS = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'public'"
OUTSIDE = {
    "nextval('users_id_seq')": "'users'",
    "pg_catalog.nextval('public.\"users_id_seq\"'::regclass)": "'users'",
    "nextval(pg_get_serial_sequence('users', 'id'))": "'users'",
    "next_user()": "'users'",
    "nextval('Invoice_Numbers')": "'invoice_numbers'",
    "nextval('users' || '_id_seq')": "'*'",
    "('users_id_seq'::regclass).nextval": "'*'",
    "draw('users_id_seq')": "'*'",
}
INSIDE = [
    "nextval('orders_id_seq')",
    "nextval('parcel_numbers')",
    "nextval(pg_get_serial_sequence('public.orders', 'id'))",
]


def test_a_client_draws_only_for_the_tables_that_it_may_write(gate):
    grants = [
        {"resource": "shop", "permissions": ["read"]},
        {"resource": "shop", "permissions": ["write"], "scope": ["orders"]},
    ]
    gate.world.principal(gate.name("reader"), grants=grants)
    db, before = gate.connect("reader"), sorted(gate.db.rows(POSITIONS))
    for call, place in OUTSIDE.items():
        assert place in refusal(db.execute, f"SELECT {call}"), call
    assert "'users'" in refusal(db.execute, "SELECT nextval(%s)", ["users_id_seq"])
    assert "'users'" in refusal(
        db.execute, "CREATE TEMP TABLE t (n int DEFAULT nextval('users_id_seq'))"
    )
    assert sorted(gate.db.rows(POSITIONS)) == before

    assert [db.execute(f"SELECT {call}").fetchone()[0] for call in INSIDE][::2] == [4, 5]
    assert db.execute("SELECT nextval(%s)", ["orders_id_seq"]).fetchone() == (6,)
    db.execute("CREATE TEMP TABLE mine (id serial); SELECT nextval('mine_id_seq')")
    assert gate.connect().execute("SELECT draw('users_id_seq')").fetchone() == (3,)


def test_an_action_that_draws_outside_its_scope_is_blocked(gate):
    agent = gate.add("scoped", MAY_MIGRATE, scope=["orders"])

    def verdict(text, **more):
        kind, params = ("sql", {"statement": text}) if more else ("transaction", {"script": text})
        action = agent.propose("shop", kind, params | more, run_id=gate.run)
        return action.validation.reasoning if action.status == "blocked" else ""

    update = "UPDATE orders SET parcel = {} WHERE id = 1".format
    for call in ("next_user()", "nextval('Invoice_Numbers')", "nextval('users' || '_id_seq')"):
        assert OUTSIDE[call] in verdict(update(call)), call
    outside = "nextval('users_id_seq')"
    assert "'users'" in verdict(f"ALTER TABLE orders ADD n int; {update(outside)}")
    assert "'users'" in verdict(f"ALTER TABLE orders ALTER parcel SET DEFAULT {outside}")
    assert verdict(update(" + ".join(INSIDE))) == ""
    assert "'users'" in verdict(update("nextval(:it)"), parameters={"it": "users_id_seq"})
    assert verdict(update("nextval(:it)"), parameters={"it": "orders_id_seq"}) == ""
