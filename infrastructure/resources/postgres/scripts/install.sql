SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

-- The schema, and the login under which agents' statements run. The database makes up the login's
-- password, so that it is in no script and no statement log. Only the owner can read it.
DO $$
DECLARE
    owner_name text := current_setting('safety_ledger.owner');
    login_name text := 'safety_ledger_' || current_database();
    this_version int := current_setting('safety_ledger.version');
    here oid := (SELECT oid FROM pg_database WHERE datname = current_database());
    kept record;
    copied_login name;
    fresh boolean := false;
    command text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('safety_ledger_guard'));
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = owner_name) THEN
        -- A URL's user can end in a tenant's name, which is for the pooler: ROLE.PROJECT.
        owner_name := regexp_replace(owner_name, '[.@][^.@]+$', '');
    END IF;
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
    -- A copy starts afresh. The fingerprint fits no other database, should this be run in one.
    IF current_setting('safety_ledger.copied')
        = concat_ws('/', kept.id, here, extract(epoch FROM pg_postmaster_start_time()))
    THEN
        copied_login := kept.login;
        UPDATE safety_ledger_guard.installation
            SET id = DEFAULT, login = login_name, password = DEFAULT, key = DEFAULT
            RETURNING * INTO kept;
        fresh := true;
    END IF;
    -- A login that is left over is used again, but never one that another database has.
    IF fresh AND (kept.login = copied_login OR EXISTS (
        SELECT FROM pg_shdepend s JOIN pg_roles r ON r.oid = s.refobjid
        WHERE r.rolname = kept.login AND s.dbid NOT IN (0, here)
    )) THEN
        UPDATE safety_ledger_guard.installation
            SET login = left(login, 54) || '_' || left(id::text, 8) RETURNING * INTO kept;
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
    -- In a copy, the new login takes the old one's place in each grant and policy.
    FOR command IN
        WITH copied AS (
            SELECT oid FROM pg_roles WHERE rolname = copied_login
        ), objects (prefix, columns, object, list, holder) AS (
            SELECT '', '', 'TABLE ' || oid::regclass, relacl, relowner FROM pg_class
            UNION ALL SELECT
                '', format('(%I)', attname), 'TABLE ' || c.oid::regclass, attacl, relowner
                FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE NOT attisdropped
            UNION ALL SELECT '', '', 'ROUTINE ' || oid::regprocedure, proacl, proowner FROM pg_proc
            UNION ALL SELECT '', '', 'TYPE ' || oid::regtype, typacl, typowner FROM pg_type
            UNION ALL SELECT '', '', 'SCHEMA ' || oid::regnamespace, nspacl, nspowner
                FROM pg_namespace
            UNION ALL SELECT '', '', 'DATABASE ' || quote_ident(datname), datacl, datdba
                FROM pg_database WHERE oid = here
            UNION ALL SELECT
                concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', defaclrole::regrole,
                    ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace),
                '', CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES'
                    WHEN 'f' THEN 'ROUTINES' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'
                    ELSE 'LARGE OBJECTS' END,
                defaclacl, defaclrole FROM pg_default_acl
        )
        SELECT format('%1$s GRANT %2$s ON %3$s TO %4$I; %1$s REVOKE %2$s ON %3$s FROM %5$I CASCADE',
            prefix, acl.privilege_type || columns, object, kept.login, copied_login)
        FROM copied, objects, aclexplode(list) acl
        WHERE acl.grantee = copied.oid AND pg_has_role(holder, 'USAGE')
        UNION ALL
        SELECT format('ALTER POLICY %I ON %s TO %s', polname, polrelid::regclass, (
            SELECT string_agg(
                CASE role WHEN copied.oid THEN quote_ident(kept.login) ELSE role::regrole::text END,
                ', ')
            FROM unnest(polroles) role))
        FROM copied, pg_policy JOIN pg_class c ON c.oid = polrelid
        WHERE copied.oid = ANY (polroles) AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE command;
    END LOOP;
    IF copied_login IS NOT NULL THEN
        BEGIN
            -- On a server of the copy's own, it would go on accepting the original's password.
            EXECUTE format('DROP ROLE IF EXISTS %I', copied_login);
        EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
            NULL;
        END;
    END IF;
    IF NOT has_database_privilege(kept.login, current_database(), 'CONNECT') THEN
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), kept.login);
    END IF;
    PERFORM set_config('role', owner_name, true);
END $$;
