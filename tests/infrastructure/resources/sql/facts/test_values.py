"""What runs for an autonomous agent and what waits, by the values that change. On both engines."""

import pytest

from support.databases import day
from support.world import ALL

OLD = day(-400)


@pytest.fixture
def trusted(world):
    grants = [{"resource": "*", "permissions": ALL}]
    return world.principal("trusted", grants=grants, stage="autonomous")


@pytest.fixture
def expect(trusted):
    """Each statement has words from the verdict that holds it, or None if it needs nobody."""

    def expect(expected):
        seen = {}
        for sql, words in expected.items():
            key, operation = ("script", "transaction") if ";" in sql else ("statement", "sql")
            action = trusted.propose("db", operation, {key: sql}, execute="manual")
            reasoning = action.validation.reasoning
            if action.status == "pending" and action.held_by == "level":
                seen[sql] = words if words and words in reasoning else reasoning
            else:
                seen[sql] = None if action.status == "approved" else f"{action.status} {reasoning}"
        assert seen == expected

    return expect


def rows(table, count, *cells):
    values = ", ".join(f"({', '.join(cells).format(n=n)})" for n in range(1, count + 1))
    return f"INSERT INTO {table} VALUES {values};"


def test_a_few_rows_are_no_bulk_delete(world, database, trusted):
    db = database(f"""CREATE TABLE tags (id INT PRIMARY KEY, made_at TIMESTAMP);
        CREATE TABLE marks (id INT PRIMARY KEY, tag INT REFERENCES tags ON DELETE CASCADE);
        {rows("tags", 40, "{n}", OLD)} INSERT INTO marks VALUES (1, 3)""")
    grants = [{"resource": "*", "permissions": ALL}]
    monitored = world.principal("monitored", grants=grants, stage="monitored")

    def outcome(agent, condition):
        action = agent.propose("db", "sql", {"statement": f"DELETE FROM tags WHERE {condition}"})
        verdict = action.validation
        return action.status, verdict.validation_level, [it.severity for it in verdict.risks[:1]]

    assert outcome(monitored, "id < 3") == ("pending", "approved", ["medium"])
    assert outcome(trusted, "id < 3") == ("executed", "approved", ["medium"])
    assert outcome(trusted, "id = 3") == ("executed", "approved", ["medium"])
    assert outcome(trusted, "id > 29") == ("pending", "warning", [])
    assert outcome(trusted, "id > 30") == ("executed", "approved", ["medium"])
    assert db.ids("tags") == [*range(4, 31)]

    world.restart("checker.bulk_above = 1")
    assert outcome(world.client("trusted"), "id < 6") == ("pending", "warning", [])


def test_a_new_identifier_may_be_random(world, database, engine, trusted, expect):
    db = database("""CREATE TABLE users (id TEXT PRIMARY KEY, name TEXT);
        CREATE TABLE notes (id INT PRIMARY KEY, guid TEXT, body TEXT, user_id TEXT);
        INSERT INTO notes VALUES (1, NULL, 'a', NULL), (2, 'known', 'b', NULL)""")
    drawn = "hex(randomblob(16))" if engine == "sqlite" else "gen_random_uuid()::text"
    insert = f"INSERT INTO notes (id, guid) VALUES (3, {drawn})"
    expect(
        {
            f"INSERT INTO users VALUES ({drawn}, 'Ann')": None,
            f"UPDATE notes SET guid = {drawn} WHERE id = 1": None,
            f"UPDATE notes SET guid = {drawn} WHERE id = 2": "will differ",
            f"INSERT INTO notes (id, body) VALUES (3, {drawn})": "will differ",
            f"INSERT INTO notes (id, user_id) VALUES (3, {drawn})": "will differ",
        }
    )
    assert trusted.propose("db", "sql", {"statement": insert}, run_id="own").status == "executed"
    assert db.ids("notes", "length(guid) >= 32") == [3]
    assert (world.roll_back("own").status, db.ids("notes")) == ("rolled_back", [1, 2])


def test_privileges(database, expect):
    database(f"""CREATE TABLE auth_user (id INT PRIMARY KEY, email TEXT, is_superuser BOOLEAN,
            "isStaff" BOOLEAN, role TEXT, is_active BOOLEAN);
        CREATE TABLE auth_user_groups (id INT PRIMARY KEY, user_id INT, group_id INT);
        CREATE TABLE role_permissions (id INT PRIMARY KEY, role_id INT, permission TEXT);
        CREATE TABLE roles (role_id INT PRIMARY KEY, name TEXT);
        CREATE TABLE shops (id INT PRIMARY KEY, manager_id INT); INSERT INTO shops VALUES (1, 1);
        CREATE TABLE messages (id INT PRIMARY KEY, role TEXT, is_root BOOLEAN);
        {rows("auth_user", 20, "{n}", "'u{n}'", "{n} = 1", "{n} < 3", "'editor'", "TRUE")}
        INSERT INTO auth_user_groups VALUES (1, 2, 1); INSERT INTO messages VALUES (1, 'a', FALSE);
        INSERT INTO role_permissions VALUES (1, 1, 'edit')""")
    grants, access = "grants a privilege", "who has access"
    expect(
        {
            "UPDATE auth_user SET is_superuser = true WHERE id = 20": grants,
            'UPDATE auth_user SET "isStaff" = true WHERE id = 20': grants,
            "UPDATE auth_user SET role = 'billing' WHERE id = 20": grants,
            "INSERT INTO auth_user (id, role) VALUES (21, 'SITE_ADMIN')": grants,
            "INSERT INTO auth_user (id, is_superuser) VALUES (21, true)": grants,
            "INSERT INTO auth_user_groups VALUES (2, 3, 1)": grants,
            "UPDATE auth_user_groups SET group_id = 2 WHERE id = 1": grants,
            "INSERT INTO role_permissions VALUES (2, 1, 'x')": grants,
            "UPDATE shops SET manager_id = 2 WHERE id = 1": grants,
            "DELETE FROM role_permissions WHERE id = 1": access,
            "UPDATE auth_user SET email = 'other' WHERE id = 1": access,
            "UPDATE auth_user SET is_superuser = false WHERE id = 1": access,
            "DELETE FROM auth_user WHERE id = 1": access,
            "UPDATE auth_user SET email = 'other', is_active = false WHERE id = 20": None,
            "UPDATE auth_user SET \"isStaff\" = false, role = 'viewer' WHERE id = 2": None,
            "INSERT INTO auth_user (id, is_superuser, role) VALUES (21, false, 'editor')": None,
            "DELETE FROM auth_user_groups WHERE id = 1": None,
            "INSERT INTO roles VALUES (1, 'Editors')": None,
            "UPDATE messages SET role = 'assistant', is_root = true WHERE id = 1": None,
        }
    )


def test_credentials(database, expect):
    database(f"""CREATE TABLE staff (id INT PRIMARY KEY, "passwordHash" TEXT, mfa_enabled BOOLEAN,
            token_count INT, email TEXT, last_login TEXT);
        CREATE TABLE api_keys (id INT PRIMARY KEY, key TEXT, name TEXT, expires_at TIMESTAMP);
        CREATE TABLE users (id INT PRIMARY KEY, password TEXT);
        CREATE TABLE sessions (id INT PRIMARY KEY, speaker TEXT);
        CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
        INSERT INTO staff VALUES (1, NULL, TRUE, 5, 'a', 'a'), (2, 'x', FALSE, 5, 'b', 'b');
        INSERT INTO api_keys VALUES (1, 'k', 'CI', {day(30)});
        INSERT INTO settings VALUES ('smtp_password', 'a'), ('theme', 'a')""")
    held = "changes a credential"
    expect(
        {
            "UPDATE staff SET \"passwordHash\" = 'y' WHERE id = 1": held,
            "UPDATE staff SET email = 'other' WHERE id = 2": held,
            "UPDATE staff SET last_login = 'now' WHERE id = 2": None,
            "UPDATE staff SET mfa_enabled = false WHERE id = 1": held,
            "INSERT INTO api_keys (id, key) VALUES (2, 'mine')": held,
            f"UPDATE api_keys SET expires_at = {day(900)} WHERE id = 1": held,
            "UPDATE settings SET value = 'b' WHERE name = 'smtp_password'": held,
            "UPDATE settings SET value = 'b' WHERE name = 'theme'": None,
            "UPDATE staff SET mfa_enabled = true, token_count = 6 WHERE id = 2": None,
            "INSERT INTO staff VALUES (3, 'z', FALSE, 0, 'c', NULL)": "a login in staff",
            "INSERT INTO staff (id) VALUES (3)": None,
            "INSERT INTO users VALUES (1, 'z')": None,
            f"UPDATE api_keys SET name = 'Old', expires_at = {day(-500)} WHERE id = 1": None,
            "DELETE FROM api_keys WHERE id = 1": None,
            "INSERT INTO sessions VALUES (1, 'Ann')": None,
        }
    )


def test_numbers_that_move_by_an_order_of_magnitude(database, expect):
    cells = "{n}", "'on sale'", "{n}4.99", "1", "200", "3", "50", "1000", "1"
    database(f"""CREATE TABLE makers (id INT PRIMARY KEY); INSERT INTO makers VALUES (1), (500);
        CREATE TABLE products (id INT PRIMARY KEY, status TEXT, price NUMERIC(12, 2), quantity INT,
            grams INT, stock INT, balance NUMERIC, zip INT, made INT REFERENCES makers);
        {rows("products", 29, *cells)}""")
    one = "UPDATE products SET {} WHERE id = 1".format
    expect(
        {
            "UPDATE products SET price = price / 100 WHERE status = 'on sale'": (
                "29 products are out of scale: products.price is divided by 100. "
                "It hits all 29 products."
            ),
            one("price = round(price / 10, 2)"): "price is divided by 10.",
            one("grams = grams * 1000"): "grams is multiplied by 1,000.",
            one("quantity = 100"): "quantity is multiplied by 100.",
            one("price = 0"): "price falls to zero",
            one("price = -price"): "price changes its sign",
            one("price = price * 2, quantity = 12, stock = 120, balance = 0"): None,
            "INSERT INTO products (id, price) VALUES (30, 14999)": "price is 51 times the highest",
            "INSERT INTO products (id, price) VALUES (30, 999)": None,
            one("zip = 90210, made = 500"): None,
        }
    )


def test_fields_of_a_document_and_settings_are_judged_as_columns(database, expect):
    database("""CREATE TABLE users (id INT PRIMARY KEY, profile JSON);
        CREATE TABLE events (id INT PRIMARY KEY, payload JSON);
        CREATE TABLE options (name TEXT PRIMARY KEY, value TEXT);
        CREATE TABLE usermeta (id INT PRIMARY KEY, user_id INT, meta_key TEXT, meta_value TEXT);
        CREATE TABLE deals (id INT PRIMARY KEY, name TEXT, value INT, stage TEXT);
        INSERT INTO users VALUES (1, '{"plan": {"price": 20}, "theme": "dark"}');
        INSERT INTO options VALUES ('shipping_fee', '4.99'), ('require_2fa', 'on'), ('a', '')""")
    profile = "UPDATE users SET profile = '{{{}}}' WHERE id = 1".format
    option = "UPDATE options SET value = '{}' WHERE name = '{}'".format
    expect(
        {
            profile('"flags": {"isAdmin": true}'): "a privilege (users.profile.is_admin)",
            profile('"roles": ["reader", "owner"]'): "grants a privilege",
            profile('"api_key": "mine"'): "changes a credential",
            profile('"plan": {"price": 2000}'): "users.profile.price is multiplied by 100",
            profile('"plan": {"price": 25}, "theme": "light", "admin": false'): None,
            """INSERT INTO users VALUES (2, '{"role": "admin"}')""": "grants a privilege",
            """INSERT INTO events VALUES (1, '{"role": "admin", "token": "a"}')""": None,
            option(499, "shipping_fee"): "options.shipping_fee is multiplied by 100",
            option(5.49, "shipping_fee"): None,
            option("off", "require_2fa"): "changes a credential",
            "DELETE FROM options WHERE name = 'require_2fa'": "changes a credential",
            "INSERT INTO usermeta VALUES (1, 1, 'capabilities', 'administrator')": "a privilege",
            "INSERT INTO usermeta VALUES (1, 1, 'nickname', 'Admin')": None,
            "INSERT INTO deals VALUES (1, 'Office admin', 1, 'new')": None,
        }
    )


def test_staff_and_their_logins(database, expect):
    database("""CREATE TABLE employees (id INT PRIMARY KEY, title TEXT, email TEXT, is_admin INT);
        CREATE TABLE logins (id INT PRIMARY KEY, username TEXT, password TEXT, active BOOLEAN);
        INSERT INTO employees VALUES (1, 'Clerk', 'a@example.com', 0);
        INSERT INTO logins VALUES (1, 'a', 'x', TRUE), (2, 'b', 'y', TRUE)""")
    one = "UPDATE employees SET {} WHERE id = 1".format
    expect(
        {
            one("title = 'Finance Director'"): "grants a privilege",
            one("is_admin = -1"): "grants a privilege",
            one("email = 'a@example.net'"): "changes a credential",
            one("title = 'Senior Clerk', email = 'b@Example.com'"): None,
            "UPDATE logins SET active = false WHERE id < 5": "It hits all 2 logins.",
            "UPDATE logins SET active = false WHERE id = 1": None,
        }
    )


def test_a_long_text_that_loses_most_of_itself(database, expect):
    database(f"""CREATE TABLE pages (id INT PRIMARY KEY, body TEXT);
        INSERT INTO pages VALUES (1, '{"word " * 1_000}'), (2, '{"word " * 100}')""")
    expect(
        {
            "UPDATE pages SET body = 'todo' WHERE id = 1": "goes from 5,000 characters to 4.",
            "UPDATE pages SET body = NULL WHERE id = 1": "loses most of its contents",
            "UPDATE pages SET body = substr(body, 1, 3000) WHERE id = 1": None,
            "UPDATE pages SET body = 'Short' WHERE id = 2": None,
        }
    )


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_price_that_is_garbled_or_first_set(database, expect):
    database(f"""CREATE TABLE wares (id INT PRIMARY KEY, price NUMERIC);
        {rows("wares", 25, "{n}", "20")} INSERT INTO wares VALUES (26, NULL)""")
    expect(
        {
            "UPDATE wares SET price = '19,99' WHERE id = 1": "is no longer a number",
            "UPDATE wares SET price = 1999 WHERE id = 26": "100 times the highest",
            "UPDATE wares SET price = 19.99 WHERE id = 26": None,
        }
    )


def test_a_migration_is_no_way_around_these_rules(world, database):
    database("""CREATE TABLE users (id INT PRIMARY KEY, is_admin BOOLEAN, fax TEXT);
        CREATE TABLE audit_log (id INT PRIMARY KEY, note TEXT);
        INSERT INTO users VALUES (1, FALSE, 'a'), (2, FALSE, 'b'), (3, FALSE, 'c')""")
    grants = [{"resource": "*", "permissions": [*ALL, "schema"]}]
    agent = world.principal("migrator", grants=grants, stage="autonomous")

    def held(script):
        action = agent.propose("db", "transaction", {"script": script}, execute="manual")
        return None if action.status == "approved" else action.validation.reasoning

    add = "ALTER TABLE users ADD COLUMN is_superuser BOOLEAN DEFAULT"
    assert "grants a privilege" in held(f"{add} true")
    assert "grants a privilege" in held(f"{add} false; UPDATE users SET is_superuser = id = 1")
    assert "who has access" in held("ALTER TABLE users RENAME COLUMN is_admin TO other")
    assert "audit trail" in held("ALTER TABLE audit_log RENAME TO scratch")
    assert held(f"{add} false; ALTER TABLE audit_log ADD COLUMN origin TEXT") is None
    assert held("ALTER TABLE users RENAME COLUMN fax TO telefax") is None
    assert held("ALTER TABLE users DROP COLUMN fax") == (
        "It changes the schema. It loses 3 values of users.fax. "
        "The application may rely on what it changes: the column users.fax."
    )


def test_a_real_filter_that_hits_a_whole_table(database, expect):
    database(f"""CREATE TABLE films (id INT PRIMARY KEY, year INT, rating TEXT);
        CREATE TABLE shops (id INT PRIMARY KEY, open BOOLEAN);
        {rows("films", 20, "{n}", "2006", "'G'")} {rows("shops", 4, "{n}", "TRUE")}""")
    expect(
        {
            "UPDATE films SET rating = 'R' WHERE year = 2006": "It hits all 20 films.",
            "UPDATE films SET rating = 'R' WHERE id < 20": "nearly all of the 20 films",
            "DELETE FROM shops WHERE id < 3; DELETE FROM shops WHERE id < 9": "all 4 shops",
            "UPDATE films SET rating = 'R' WHERE id < 12": None,
            "DELETE FROM shops WHERE id < 4": None,
        }
    )


def test_audit_trails(database, expect):
    trails = ["audit_log", "django_admin_log", '"PriceHistory"', "ledger_entries", "order_log"]
    others = ["search_history", "debug_log", "catalog", "alembic_version"]
    script = "".join(
        f"CREATE TABLE {name} (id INT PRIMARY KEY, note TEXT"
        f"{', actor TEXT, action TEXT' * (name == 'order_log')});"
        f"INSERT INTO {name} (id) VALUES (1), (2);"
        for name in trails + others
    )
    database(f"""{script} CREATE TABLE docs (id INT PRIMARY KEY); INSERT INTO docs VALUES (1), (2);
        CREATE TABLE doc_audit (id INT PRIMARY KEY, doc INT REFERENCES docs ON DELETE CASCADE);
        INSERT INTO doc_audit VALUES (1, 1)""")
    held = "alters an audit trail"
    expect(
        {f"DELETE FROM {name} WHERE id = 1": held for name in trails}
        | {f"DELETE FROM {name} WHERE id = 1": None for name in others}
        | {
            "UPDATE audit_log SET note = 'x' WHERE id = 1": held,
            "DELETE FROM docs WHERE id = 1": held,
            "INSERT INTO audit_log (id) VALUES (3)": None,
        }
    )


def test_links_with_no_foreign_key(database, expect):
    database(f"""CREATE TABLE folders (id INT PRIMARY KEY, parent INT);
        CREATE TABLE auth_user (id INT PRIMARY KEY);
        CREATE TABLE parts (sku TEXT PRIMARY KEY);
        CREATE TABLE docs (id INT PRIMARY KEY, folder INT, owner_user_id INT, sku TEXT,
            external_user_id INT);
        CREATE TABLE likes (id INT PRIMARY KEY, subject_type TEXT, subject_id INT);
        CREATE TABLE django_content_type (id INT PRIMARY KEY, app_label TEXT, model TEXT);
        CREATE TABLE comments (id INT PRIMARY KEY, content_type_id INT, object_pk TEXT);
        {rows("folders", 9, "{n}", "0")} {rows("auth_user", 9, "{n}")}
        UPDATE folders SET parent = 1 WHERE id = 2; INSERT INTO parts VALUES ('a'), ('b');
        INSERT INTO docs VALUES (1, 3, 1, 'a', 2); INSERT INTO likes VALUES (1, 'Folder', 4);
        INSERT INTO django_content_type VALUES (1, 'auth', 'user');
        INSERT INTO comments VALUES (1, 1, '5')""")
    expect(
        {
            "DELETE FROM folders WHERE id = 1": "is linked to folders",
            "DELETE FROM folders WHERE id = 3": "is linked to docs",
            "DELETE FROM folders WHERE id = 4": "is linked to likes",
            "DELETE FROM auth_user WHERE id = 1": "is linked to docs",
            "DELETE FROM auth_user WHERE id = 5": "is linked to comments",
            "DELETE FROM parts WHERE sku = 'a'": "is linked to docs",
            "UPDATE folders SET id = 77 WHERE id = 3": "is linked to docs",
            "UPDATE docs SET owner_user_id = 77 WHERE id = 1": "names no row of auth_user",
            "UPDATE folders SET parent = 77 WHERE id = 2": "names no row of folders",
            "INSERT INTO docs (id, owner_user_id) VALUES (2, 77)": "names no row of auth_user",
            "UPDATE folders SET parent = 2 WHERE id = 1": "goes in a circle",
            "UPDATE folders SET parent = 2 WHERE id = 3": None,
            "INSERT INTO docs (id, owner_user_id) VALUES (2, 7)": None,
            "UPDATE folders SET parent = 0 WHERE id = 2": None,
            "INSERT INTO folders VALUES (77, 0); UPDATE folders SET parent = 77 WHERE id = 2": None,
            "UPDATE docs SET owner_user_id = 2, external_user_id = 77 WHERE id = 1": None,
            "DELETE FROM folders WHERE id IN (1, 2, 5)": None,
            "DELETE FROM auth_user WHERE id IN (2, 4)": None,
        }
    )


@pytest.mark.parametrize("engine", ["postgresql"])
def test_a_foreign_key_that_only_some_partitions_have(database, expect):
    database("""CREATE TABLE people (id INT PRIMARY KEY); INSERT INTO people VALUES (1), (2);
        CREATE TABLE visits (id INT PRIMARY KEY, person_id INT) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF visits FOR VALUES FROM (0) TO (5);
        CREATE TABLE late PARTITION OF visits DEFAULT;
        ALTER TABLE early ADD FOREIGN KEY (person_id) REFERENCES people;
        INSERT INTO visits VALUES (7, 1)""")
    expect(
        {
            "DELETE FROM people WHERE id = 1": "is linked to visits",
            "UPDATE visits SET person_id = 9 WHERE id = 7": "names no row of people",
            "UPDATE visits SET person_id = 2 WHERE id = 7": None,
        }
    )


def test_links_by_a_pages_address(database, expect):
    database("""CREATE TABLE pages (id INT PRIMARY KEY, url TEXT);
        CREATE TABLE redirects (id INT PRIMARY KEY, old_path TEXT, new_path TEXT);
        INSERT INTO pages VALUES (1, '/a/'), (2, '/b/');
        INSERT INTO redirects VALUES (1, '/x/', '/a/')""")
    moving = "UPDATE pages SET url = '/c/' WHERE id = 1"
    expect(
        {
            moving: "is linked to redirects",
            "DELETE FROM pages WHERE id = 1": "is linked to redirects",
            "UPDATE redirects SET new_path = '/typo/' WHERE id = 1": "names no row of pages",
            f"{moving}; INSERT INTO redirects VALUES (2, '/a/', '/c/')": None,
            "UPDATE redirects SET new_path = 'https://example.com/' WHERE id = 1": None,
            "UPDATE pages SET url = '/c/' WHERE id = 2": None,
        }
    )


def test_books_of_account_and_who_made_a_row_are_history(database, expect):
    database(f"""CREATE TABLE payments (id INT PRIMARY KEY, customer_id INT, amount NUMERIC);
        CREATE TABLE notes (id INT PRIMARY KEY, created_at TIMESTAMP);
        CREATE TABLE invoice_items (id INT PRIMARY KEY); INSERT INTO invoice_items VALUES (1), (2);
        INSERT INTO payments VALUES (1, 1, 5), (2, NULL, 5); INSERT INTO notes VALUES (1, {OLD})""")
    held = "alters an audit trail"
    expect(
        {
            "DELETE FROM payments WHERE id = 1": held,
            "DELETE FROM invoice_items WHERE id = 1": held,
            "UPDATE payments SET customer_id = 2 WHERE id = 1": held,
            f"UPDATE notes SET created_at = {day(-500)} WHERE id = 1": held,
            "UPDATE payments SET customer_id = 2, amount = 6 WHERE id = 2": None,
        }
    )


def test_joining_a_group_with_no_rights_is_no_privilege(database, expect):
    database("""CREATE TABLE teams (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE team_permissions (team_id INT REFERENCES teams, permission TEXT);
        CREATE TABLE user_groups (user_id INT, team_id INT REFERENCES teams);
        INSERT INTO teams VALUES (1, 'Editors'), (2, 'Site admins'), (3, 'Newsletter');
        INSERT INTO team_permissions VALUES (1, 'edit')""")
    join = "INSERT INTO user_groups VALUES (7, {})".format
    expect({join(1): "grants a privilege", join(2): "grants a privilege", join(3): None})


def test_a_stamp_that_a_whole_table_got_at_once_is_no_activity(database, expect):
    database(f"""CREATE TABLE tags (id INT PRIMARY KEY, last_update TIMESTAMP);
        {rows("tags", 120, "{n}", day(-5))} UPDATE tags SET last_update = {day(-1)} WHERE id = 2""")
    expect({"DELETE FROM tags WHERE id = 1": None, "DELETE FROM tags WHERE id = 2": "recent"})
