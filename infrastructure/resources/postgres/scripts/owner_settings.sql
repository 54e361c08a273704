-- The owner's settings that decide what a statement means. Agents' statements run under the same.
SELECT 'search_path', pg_catalog.concat_ws(', ', (
    SELECT pg_catalog.string_agg(pg_catalog.quote_ident(name), ', ')
    FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) name WHERE name !~ '^pg_temp'
), 'pg_temp')
UNION ALL
SELECT name, pg_catalog.current_setting(name) FROM (
    SELECT pg_catalog.unnest(
        ARRAY['TimeZone', 'DateStyle', 'IntervalStyle', 'default_text_search_config', 'lc_monetary']
    )
    UNION
    -- An application's own settings, such as app.tenant, which its triggers may read.
    SELECT pg_catalog.split_part(setting, '=', 1)
    FROM pg_catalog.pg_db_role_setting s, pg_catalog.unnest(s.setconfig) setting
    WHERE s.setrole = (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user)
        AND setting ~ '^[^=]+\.[^=]+='
        AND pg_catalog.split_part(setting, '=', 1) NOT IN (SELECT name FROM pg_catalog.pg_settings)
        AND setting !~ '^(pgaudit|auto_explain|pg_stat_statements)\.'
) names (name)
WHERE pg_catalog.current_setting(name, true) IS NOT NULL
