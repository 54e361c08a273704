-- Takes out the triggers, the schema and the login's privileges, all or nothing.
DO $$
DECLARE
    login oid := (
        SELECT r.oid FROM pg_roles r JOIN safety_ledger_guard.installation i ON i.login = r.rolname
    );
    command text;
BEGIN
    DROP SCHEMA safety_ledger_guard CASCADE;
    FOR command IN
        SELECT format('REVOKE ALL ON %s FROM %s', object, login::regrole) FROM (
            SELECT 'TABLE ' || oid::regclass, relacl, relowner FROM pg_class
            UNION ALL SELECT 'ROUTINE ' || oid::regprocedure, proacl, proowner FROM pg_proc
            UNION ALL SELECT 'SCHEMA ' || oid::regnamespace, nspacl, nspowner FROM pg_namespace
            UNION ALL SELECT 'DATABASE ' || quote_ident(datname), datacl, datdba FROM pg_database
                WHERE datname = current_database()
        ) objects (object, list, holder)
        WHERE pg_has_role(holder, 'USAGE')
            AND EXISTS (SELECT FROM aclexplode(list) acl WHERE acl.grantee = login)
        UNION ALL
        SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass)
        FROM pg_policy WHERE polroles = ARRAY[login]
    LOOP
        EXECUTE command;
    END LOOP;
END $$;
