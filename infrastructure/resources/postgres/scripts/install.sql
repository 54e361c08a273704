SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

-- The schema, and the login under which agents' statements run. The database makes up the login's
-- password, so that it is in no script and no statement log. Only the owner can read it.
DO $$
DECLARE
    owner_name text := current_setting('safety_ledger.owner');
    login_name text := 'safety_ledger_' || current_database();
    this_version int := current_setting('safety_ledger.version');
    kept record;
    fresh boolean := false;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('safety_ledger_guard'));
    IF login_name !~ '^[a-z0-9_]{1,63}$' THEN
        login_name := 'safety_ledger_'
            || left(encode(sha256(convert_to(current_database(), 'UTF8')), 'hex'), 12);
    END IF;
    IF to_regnamespace('safety_ledger_guard') IS NULL THEN
        EXECUTE format('CREATE SCHEMA safety_ledger_guard AUTHORIZATION %I', owner_name);
    END IF;
    IF to_regclass('safety_ledger_guard.installation') IS NULL THEN
        CREATE TABLE safety_ledger_guard.installation (
            id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
            version int NOT NULL,
            login name NOT NULL,
            password text NOT NULL DEFAULT gen_random_uuid() || '-Sl-' || gen_random_uuid(),
            -- The ledger and an agent's statement share a session. This tells them apart.
            key text NOT NULL DEFAULT gen_random_uuid()
        );
        INSERT INTO safety_ledger_guard.installation (version, login) VALUES (0, login_name);
        EXECUTE format('ALTER TABLE safety_ledger_guard.installation OWNER TO %I', owner_name);
        fresh := true;
    END IF;
    SELECT * INTO STRICT kept FROM safety_ledger_guard.installation;
    IF kept.version > this_version THEN
        RAISE EXCEPTION 'a newer release of Safety Ledger has set it up already, so upgrade'
            USING ERRCODE = 'SL003';
    END IF;
    BEGIN
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = kept.login) THEN
            EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L', kept.login, kept.password);
        ELSIF fresh OR current_setting('safety_ledger.reset_login') = 'on' THEN
            EXECUTE format('ALTER ROLE %I LOGIN PASSWORD %L', kept.login, kept.password);
        END IF;
    EXCEPTION WHEN OTHERS THEN
        -- Raised afresh, because the first error quotes the statement and so the password.
        RAISE EXCEPTION USING MESSAGE = SQLERRM, ERRCODE = SQLSTATE;
    END;
    IF NOT has_database_privilege(kept.login, current_database(), 'CONNECT') THEN
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), kept.login);
    END IF;
    PERFORM set_config('role', owner_name, true);
END $$;
