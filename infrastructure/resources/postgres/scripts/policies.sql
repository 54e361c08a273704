-- For each table that lacks only that, the command that lets the agents' login see all its rows.
SELECT c.oid AS id, pg_catalog.format('CREATE POLICY %I ON %I.%I TO %I USING (true)',
    CASE WHEN EXISTS (
        SELECT FROM pg_catalog.pg_policy WHERE polrelid = c.oid AND polname = 'safety_ledger'
    ) THEN i.login ELSE 'safety_ledger' END, n.nspname, c.relname, i.login) AS command
FROM safety_ledger_guard.installation i, pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relrowsecurity AND NOT pg_catalog.row_security_active(c.oid) AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_policy p, pg_catalog.unnest(p.polroles) AS role
    WHERE p.polrelid = c.oid AND CASE
        WHEN p.polpermissive THEN pg_catalog.pg_get_userbyid(role) = i.login AND p.polcmd = '*'
            AND pg_catalog.pg_get_expr(p.polqual, c.oid) = 'true'
        WHEN role = 0 THEN true
        ELSE pg_catalog.pg_has_role(i.login, role, 'USAGE') END
)
