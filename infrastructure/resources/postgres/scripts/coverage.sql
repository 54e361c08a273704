-- Whether a capture trigger has the condition that cover() would give it.
CREATE OR REPLACE FUNCTION safety_ledger_guard.is_current(watcher oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT strpos(definition, quote_literal(login)) > 0
        AND strpos(definition, 'safety_ledger.capture') > 0
    FROM pg_get_triggerdef(watcher) definition, safety_ledger_guard.installation
$$;

-- Everything that is not guarded, and why. cover() mends the causes in `coverage.MENDABLE`.
CREATE OR REPLACE FUNCTION safety_ledger_guard.gaps()
RETURNS TABLE (kind text, id oid, name text, cause text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    WITH login AS (
        SELECT r.oid, r.rolbypassrls
        FROM pg_roles r JOIN safety_ledger_guard.installation i ON i.login = r.rolname
    ), spaces AS (
        SELECT n.oid, n.nspname, n.nspowner FROM pg_namespace n
        WHERE n.nspname !~ '^pg_'
            AND n.nspname NOT IN ('information_schema', 'safety_ledger_guard', 'safety_ledger_store')
    ), relations AS (
        SELECT c.*, s.nspname, pg_has_role(c.relowner, 'USAGE') AS owned,
            coalesce(pg_partition_root(c.oid), c.oid) AS root
        FROM pg_class c JOIN spaces s ON s.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm', 'S') AND NOT EXISTS (
            SELECT FROM pg_depend d
            WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
        )
    ), hiding AS (
        -- Both the login and, for undo, the owner must see every row.
        SELECT c.oid FROM relations c, login
        WHERE c.relrowsecurity AND (row_security_active(c.oid) OR NOT login.rolbypassrls AND (
            NOT EXISTS (
                SELECT FROM pg_policy p
                WHERE p.polrelid = c.oid AND p.polpermissive AND p.polcmd = '*'
                    AND login.oid = ANY (p.polroles) AND pg_get_expr(p.polqual, c.oid) = 'true'
            ) OR EXISTS (
                SELECT FROM pg_policy p, unnest(p.polroles) AS role
                WHERE p.polrelid = c.oid AND NOT p.polpermissive
                    AND CASE role WHEN 0 THEN true ELSE pg_has_role(login.oid, role, 'USAGE') END
            )
        ))
    ), watchers AS (
        SELECT t.tgrelid, bool_and(t.tgenabled = 'A') AS enabled,
            bool_and(t.tgparentid <> 0 OR safety_ledger_guard.is_current(t.oid)) AS current
        FROM pg_trigger t
        WHERE t.tgfoid = 'safety_ledger_guard.capture()'::regprocedure GROUP BY t.tgrelid
    )
    SELECT * FROM (
        SELECT 'schema', s.oid, s.nspname::text,
            CASE WHEN pg_has_role(s.nspowner, 'USAGE') THEN 'ungranted' ELSE 'owner' END
        FROM spaces s, login
        WHERE NOT has_schema_privilege(login.oid, s.oid, 'USAGE') AND (
            pg_has_role(s.nspowner, 'USAGE')
            OR EXISTS (SELECT FROM relations c WHERE c.relnamespace = s.oid AND c.owned)
        )
        UNION ALL
        SELECT CASE c.relkind WHEN 'S' THEN 'sequence' WHEN 'v' THEN 'view'
                WHEN 'm' THEN 'materialized view' ELSE 'table' END,
            c.oid, CASE c.nspname WHEN 'public' THEN '' ELSE c.nspname || '.' END || c.relname,
            CASE
                WHEN c.relkind = 'f' THEN 'foreign'
                WHEN NOT c.owned THEN CASE WHEN c.relkind IN ('r', 'p') THEN 'owner' END
                WHEN c.relkind = 'S' THEN CASE
                    WHEN NOT has_sequence_privilege(login.oid, c.oid, 'USAGE') THEN 'ungranted' END
                WHEN c.oid IN (SELECT oid FROM hiding) OR c.root IN (SELECT oid FROM hiding)
                    THEN 'row_security'
                WHEN c.relkind IN ('r', 'p') AND w.enabled IS NULL THEN 'new'
                WHEN c.relkind = 'r' AND NOT w.enabled THEN 'disabled'
                -- A new partition is guarded through its parent.
                WHEN NOT c.relispartition AND NOT has_table_privilege(login.oid, c.oid, 'SELECT')
                    THEN 'ungranted'
                WHEN NOT w.current THEN 'outdated'
            END
        FROM login, relations c LEFT JOIN watchers w ON w.tgrelid = c.oid
        UNION ALL
        -- These run with the login's own rights, so they give it nothing more.
        SELECT 'routine', p.oid, p.oid::regprocedure::text, 'ungranted'
        FROM login, pg_proc p JOIN spaces s ON s.oid = p.pronamespace
        JOIN pg_language l ON l.oid = p.prolang
        WHERE NOT p.prosecdef AND l.lanpltrusted AND pg_has_role(p.proowner, 'USAGE')
            AND NOT has_function_privilege(login.oid, p.oid, 'EXECUTE')
    ) found (kind, id, name, cause)
    WHERE cause IS NOT NULL
    -- Parents come before their partitions, which inherit the trigger.
    ORDER BY kind, (SELECT count(*) FROM pg_partition_ancestors(id)), name
$$;

CREATE OR REPLACE FUNCTION safety_ledger_guard.cover(kind text, id oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    login name := (SELECT i.login FROM safety_ledger_guard.installation i);
    capture oid := 'safety_ledger_guard.capture()'::regprocedure;
    watcher name;
    replacing boolean;
BEGIN
    IF kind = 'table' THEN
        SELECT tgname INTO watcher FROM pg_trigger
        WHERE tgrelid = id AND tgfoid = capture AND tgparentid = 0
            AND NOT safety_ledger_guard.is_current(oid);
        -- Replacing it, which version 13 cannot, does not have to wait for the table's readers.
        replacing := FOUND AND current_setting('server_version_num')::int >= 140000;
        IF watcher IS NOT NULL AND NOT replacing THEN
            EXECUTE format('DROP TRIGGER %I ON %s', watcher, id::regclass);
        END IF;
        IF replacing
            OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND tgfoid = capture) THEN
            -- No statement can change session_user, and other writers pay only for this test.
            -- Undo runs as the owner, and sets the variable to see what other triggers write.
            -- The name is the table's identity, which a rename and a dump and restore both keep.
            EXECUTE format(
                'CREATE %s TRIGGER %I AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW '
                'WHEN (session_user = %L OR current_setting(%L, true) = %L) '
                'EXECUTE FUNCTION safety_ledger_guard.capture()',
                CASE WHEN replacing THEN 'OR REPLACE' END,
                coalesce(watcher, 'safety_ledger_' || id), id::regclass,
                login, 'safety_ledger.capture', 'on');
        END IF;
        FOR watcher IN
            SELECT tgname FROM pg_trigger WHERE tgrelid = id AND tgfoid = capture AND tgenabled <> 'A'
        LOOP
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', id::regclass, watcher);
        END LOOP;
    END IF;
    EXECUTE format('GRANT %s TO %I', CASE kind
        WHEN 'schema' THEN 'USAGE ON SCHEMA ' || id::regnamespace
        WHEN 'routine' THEN 'EXECUTE ON ROUTINE ' || id::regprocedure
        -- USAGE allows nextval, and not setval.
        WHEN 'sequence' THEN 'USAGE ON SEQUENCE ' || id::regclass
        WHEN 'materialized view' THEN 'SELECT ON ' || id::regclass
        ELSE 'SELECT, INSERT, UPDATE, DELETE ON ' || id::regclass
    END, login);
END $$;

-- Default privileges may have opened this schema to others. Close it, then let the login in.
DO $$
DECLARE
    login name := (SELECT i.login FROM safety_ledger_guard.installation i);
    space oid := 'safety_ledger_guard'::regnamespace;
    other text;
BEGIN
    FOR other IN
        SELECT 'PUBLIC' UNION
        SELECT acl.grantee::regrole::text FROM (
            SELECT nspacl, nspowner FROM pg_namespace WHERE oid = space
            UNION ALL SELECT relacl, relowner FROM pg_class WHERE relnamespace = space
            UNION ALL SELECT proacl, proowner FROM pg_proc WHERE pronamespace = space
        ) objects (list, holder), aclexplode(list) acl
        WHERE acl.grantee NOT IN (0, holder)
    LOOP
        EXECUTE 'REVOKE ALL ON SCHEMA safety_ledger_guard FROM ' || other;
        EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA safety_ledger_guard FROM ' || other;
        EXECUTE 'REVOKE ALL ON ALL SEQUENCES IN SCHEMA safety_ledger_guard FROM ' || other;
        EXECUTE 'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA safety_ledger_guard FROM ' || other;
    END LOOP;
    EXECUTE format('GRANT USAGE ON SCHEMA safety_ledger_guard TO %I', login);
    EXECUTE format(
        'GRANT EXECUTE ON FUNCTION safety_ledger_guard.captured_count, '
        'safety_ledger_guard.changes, safety_ledger_guard.is_settled, safety_ledger_guard.mark, '
        'safety_ledger_guard.execution_of, safety_ledger_guard.writes, '
        'safety_ledger_guard.run_as_owner, safety_ledger_guard.read_as_owner, '
        'safety_ledger_guard.schema_version TO %I', login);
END $$;
