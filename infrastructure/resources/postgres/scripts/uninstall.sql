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
            UNION ALL SELECT 'TABLE ' || c.oid::regclass, attacl, relowner
                FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            UNION ALL SELECT 'TYPE ' || oid::regtype, typacl, typowner FROM pg_type
            UNION ALL SELECT 'ROUTINE ' || oid::regprocedure, proacl, proowner FROM pg_proc
            UNION ALL SELECT 'SCHEMA ' || oid::regnamespace, nspacl, nspowner FROM pg_namespace
            UNION ALL SELECT 'DATABASE ' || quote_ident(datname), datacl, datdba FROM pg_database
                WHERE datname = current_database()
        ) objects (object, list, holder)
        WHERE pg_has_role(holder, 'USAGE')
            AND EXISTS (SELECT FROM aclexplode(list) acl WHERE acl.grantee = login)
        UNION ALL
        SELECT concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', defaclrole::regrole,
            ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, ' REVOKE ALL ON ',
            CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES'
                WHEN 'f' THEN 'ROUTINES' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'
                ELSE 'LARGE OBJECTS' END,
            ' FROM ', login::regrole)
        FROM pg_default_acl
        WHERE pg_has_role(defaclrole, 'USAGE')
            AND EXISTS (SELECT FROM aclexplode(defaclacl) acl WHERE acl.grantee = login)
        UNION ALL
        SELECT format('ALTER POLICY %I ON %s TO %s', polname, polrelid::regclass,
            array_to_string(array_remove(polroles, login)::regrole[], ', '))
        FROM pg_policy JOIN pg_class c ON c.oid = polrelid
        WHERE login = ANY (polroles) AND polroles <> ARRAY[login] AND pg_has_role(relowner, 'USAGE')
        UNION ALL
        SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass)
        FROM pg_policy WHERE polroles = ARRAY[login]
    LOOP
        EXECUTE command;
    END LOOP;
END $$;
