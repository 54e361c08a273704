-- Every object of the application's schemas, with the SQL that would make it again. See
-- migration/objects.py for the fields. What has no branch of its own is listed last, with no SQL.
WITH spaces AS (
    SELECT oid, nspname, nspowner, nspacl, xmin FROM pg_namespace
    WHERE nspname !~ '^pg_'
        AND nspname NOT IN ('information_schema', 'safety_ledger_guard', 'safety_ledger_store')
), members AS MATERIALIZED (
    SELECT classid, objid FROM pg_depend WHERE deptype = 'e' AND objid > 16383
), relations AS MATERIALIZED (
    SELECT c.*, c.xmin AS written, s.nspname, c.oid::regclass::text AS sql,
        'pg_class/' || c.oid || '/0' AS id,
        CASE s.nspname WHEN 'public' THEN '' ELSE s.nspname || '.' END || CASE
            WHEN c.relname ~ '\.' OR c.relname = '(schema)'
            THEN '"' || replace(c.relname, '"', '""') || '"' ELSE c.relname END AS label
    FROM pg_class c JOIN spaces s ON s.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'S', 'i', 'I')
        AND ('pg_class'::regclass, c.oid) NOT IN (SELECT * FROM members)
), tables AS MATERIALIZED (
    SELECT c.*, coalesce(root.label, c.label) AS place,
        (SELECT count(*) FROM pg_partition_ancestors(c.oid)) AS depth
    FROM relations c LEFT JOIN relations root ON root.oid = pg_partition_root(c.oid)
    WHERE c.relkind IN ('r', 'p', 'v', 'm')
), columns AS MATERIALIZED (
    SELECT a.*, a.xmin AS written, d.oid AS default_id, to_jsonb(a) ->> 'attcompression' AS packing,
        t.sql, t.relkind, t.relispartition, t.label, t.place, t.id,
        format_type(a.atttypid, a.atttypmod) AS type,
        CASE WHEN a.attcollation <> y.typcollation
            THEN ' COLLATE ' || a.attcollation::regcollation ELSE '' END AS collated,
        CASE WHEN a.attgenerated = '' THEN '' ELSE format(' GENERATED ALWAYS AS (%s) %s',
            pg_get_expr(d.adbin, d.adrelid),
            CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END AS generated,
        CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END AS given,
        format('ALTER TABLE ONLY %s ALTER COLUMN %I ', t.sql, a.attname) AS alter
    FROM tables t JOIN pg_attribute a ON a.attrelid = t.oid JOIN pg_type y ON y.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE a.attnum > 0 AND NOT a.attisdropped
), layouts AS MATERIALIZED (
    SELECT attrelid,
        string_agg(format('%I %s%s%s', attname, type, collated, generated), ', ' ORDER BY attnum) AS layout
    FROM columns WHERE attislocal OR relispartition GROUP BY attrelid
), sequence_owners AS MATERIALIZED (
    SELECT d.objid, d.deptype, c.attrelid, c.attnum, c.attname, c.sql, c.place
    FROM pg_depend d JOIN relations s ON s.oid = d.objid AND s.relkind = 'S'
    JOIN columns c ON (c.attrelid, c.attnum) = (d.refobjid, d.refobjsubid)
    WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass
        AND d.deptype IN ('a', 'i')
), objects (class, oid, sub, kind, path, name, place, holder, acl, stamp, rest) AS (
    SELECT 'pg_namespace'::regclass, oid, 0, 'schema', format('SCHEMA %I', nspname), nspname::text,
        nspname || '.*', nspowner, coalesce(nspacl, acldefault('n', nspowner)), xmin::text,
        json_build_object('own_name', nspname, 'create', format('CREATE SCHEMA %I', nspname))
    FROM spaces

    UNION ALL
    SELECT 'pg_class'::regclass, t.oid, 0, lower(word), word || ' ' || sql, label, place, relowner,
        coalesce(relacl, acldefault('r', relowner)),
        concat(written, (SELECT xmin FROM pg_rewrite WHERE ev_class = t.oid AND ev_type = '1')),
        json_build_object(
            'own_name', relname, 'space', nspname, 'table', sql, 'storage', relfilenode::bigint,
            'holds_rows', relkind = 'r' OR relkind = 'm' AND relispopulated,
            'parent', CASE WHEN relispartition THEN 'pg_class/' || parents.first || '/0' END,
            'definition', btrim(concat_ws(' ', unlogged, options, query, inherits, partitioning)),
            'create', CASE WHEN query IS NULL
                THEN format('CREATE %s TABLE %s (%s) %s %s %s', unlogged, sql, layout,
                    inherits, partitioning, options)
                ELSE format('CREATE %s %s %s %s AS %s %s',
                    CASE relkind WHEN 'v' THEN 'OR REPLACE' END, word, sql, options, query,
                    CASE WHEN relkind = 'm' AND NOT relispopulated THEN 'WITH NO DATA' END) END,
            'properties', CASE WHEN query IS NULL THEN json_build_object(
                'partition', CASE WHEN relispartition THEN format(
                    'ALTER TABLE %s ATTACH PARTITION %s %s', parents.first::regclass, sql,
                    pg_get_expr(relpartbound, t.oid)) END,
                'row security', format('ALTER TABLE %s %s ROW LEVEL SECURITY, %s ROW LEVEL SECURITY',
                    sql, CASE WHEN relrowsecurity THEN 'ENABLE' ELSE 'DISABLE' END,
                    CASE WHEN relforcerowsecurity THEN 'FORCE' ELSE 'NO FORCE' END),
                'replica identity', CASE WHEN relreplident <> 'i' THEN format(
                    'ALTER TABLE %s REPLICA IDENTITY %s', sql, CASE relreplident
                        WHEN 'd' THEN 'DEFAULT' WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END) END
            ) ELSE '{}' END,
            'fixed', concat_ws(' ', reltablespace, relam, reloftype,
                (SELECT reloptions FROM pg_class WHERE oid = t.reltoastrelid)))
    FROM tables t LEFT JOIN layouts ON attrelid = t.oid, LATERAL (
        SELECT min(inhparent::bigint) AS first,
            string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) AS list
        FROM pg_inherits WHERE inhrelid = t.oid
    ) parents, LATERAL (SELECT
        CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END AS word,
        CASE WHEN relkind IN ('v', 'm') THEN rtrim(pg_get_viewdef(t.oid), ';') END AS query,
        CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END AS unlogged,
        'WITH (' || array_to_string(reloptions, ', ') || ')' AS options,
        CASE WHEN NOT relispartition THEN 'INHERITS (' || parents.list || ')' END AS inherits,
        CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(t.oid) END AS partitioning
    ) parts

    UNION ALL
    SELECT 'pg_class'::regclass, attrelid, attnum, 'column', format('COLUMN %s.%I', sql, attname),
        label || '.' || attname, place, NULL, coalesce(attacl, '{}'), concat(written, default_id),
        json_build_object(
            'own_name', attname, 'parent', id, 'table', sql, 'type', type, 'collated', collated,
            'bare_type', format_type(atttypid, -1), 'default', given, 'not_null', attnotnull,
            'is_stored', attgenerated = '' AND relkind IN ('r', 'p'),
            'is_hidden', NOT is_own, 'definition', type || collated || generated,
            'create', CASE WHEN is_own THEN
                format('ALTER TABLE %s ADD COLUMN %I %s%s%s', sql, attname, type, collated, generated)
                END,
            'drop', CASE WHEN is_own THEN format('ALTER TABLE %s DROP COLUMN %I', sql, attname)
                ELSE '' END,
            'rename', CASE WHEN attinhcount = 0
                THEN format('ALTER TABLE %s RENAME COLUMN %I TO ', sql, attname) ELSE '' END,
            'properties', json_build_object(
                'default', CASE WHEN attgenerated = '' AND attidentity = '' AND relkind <> 'm'
                    THEN alter || coalesce('SET DEFAULT ' || given, 'DROP DEFAULT') END,
                'not null', CASE WHEN relkind IN ('r', 'p') THEN
                    format('ALTER TABLE %s ALTER COLUMN %I %s NOT NULL', sql, attname,
                        CASE WHEN attnotnull THEN 'SET' ELSE 'DROP' END) END,
                'identity', CASE WHEN is_own THEN replace(alter, ' ONLY ', ' ') || coalesce((
                    SELECT format('ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME %s)',
                        objid::regclass)
                    FROM sequence_owners o
                    WHERE c.attidentity <> '' -- Which saves the search for every other column.
                        AND (o.attrelid, o.attnum, deptype) = (c.attrelid, c.attnum, 'i')
                ), 'DROP IDENTITY IF EXISTS') END,
                'always', CASE WHEN is_own THEN replace(alter, ' ONLY ', ' ') || 'SET GENERATED '
                    || CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END END,
                'statistics', CASE WHEN relkind <> 'v'
                    THEN alter || 'SET STATISTICS ' || coalesce(attstattarget, -1) END,
                'storage', CASE WHEN relkind <> 'v' THEN alter || 'SET STORAGE ' || CASE attstorage
                    WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN'
                    ELSE 'EXTENDED' END END,
                'options', alter || 'SET (' || array_to_string(attoptions, ', ') || ')'),
            'fixed', packing)
    FROM columns c, LATERAL (SELECT relkind IN ('r', 'p') AND attinhcount = 0 AS is_own) own

    UNION ALL
    SELECT 'pg_class'::regclass, s.oid, 0, 'sequence', 'SEQUENCE ' || s.sql, label,
        coalesce(o.place, label), CASE WHEN o.objid IS NULL THEN relowner END,
        coalesce(relacl, acldefault('s', relowner)), concat(written, q.xmin, o.attrelid, o.attnum),
        json_build_object(
            'own_name', relname, 'space', CASE WHEN o.objid IS NULL THEN nspname END, 'table', s.sql,
            'parent', 'pg_class/' || o.attrelid || '/' || o.attnum, 'storage', relfilenode::bigint,
            'is_hidden', coalesce(deptype = 'i', false), 'counts_down', seqincrement < 0,
            'create', CASE WHEN deptype IS DISTINCT FROM 'i' THEN 'CREATE SEQUENCE ' || s.sql END,
            'drop', CASE deptype WHEN 'i' THEN '' END,
            'properties', json_build_object(
                'options', format(
                    'ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s',
                    s.sql, seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache,
                    CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
                'owned by', CASE WHEN deptype IS DISTINCT FROM 'i' THEN format(
                    'ALTER SEQUENCE %s OWNED BY %s', s.sql,
                    coalesce(o.sql || '.' || quote_ident(o.attname), 'NONE')) END),
            'fixed', relpersistence)
    FROM relations s JOIN pg_sequence q ON q.seqrelid = s.oid
    LEFT JOIN sequence_owners o ON o.objid = s.oid

    UNION ALL
    SELECT 'pg_class'::regclass, i.oid, 0, 'index', 'INDEX ' || i.sql, i.label, t.place, NULL, NULL,
        concat(i.written, x.xmin),
        json_build_object(
            'own_name', i.relname, 'parent', t.id, 'definition', text, 'create', text,
            'depth', t.depth,
            'properties', json_build_object(
                'cluster', CASE WHEN indisclustered
                    THEN format('ALTER TABLE %s CLUSTER ON %I', t.sql, i.relname) END,
                'replica identity', CASE WHEN indisreplident THEN format(
                    'ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', t.sql, i.relname) END),
            'fixed', concat_ws(' ', i.reltablespace, indisvalid))
    FROM relations i JOIN pg_index x ON x.indexrelid = i.oid JOIN tables t ON t.oid = x.indrelid,
        replace(pg_get_indexdef(i.oid), ' ON ONLY ' || t.sql, ' ON ' || t.sql) text
    WHERE NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE (conrelid, conindid) = (t.oid, i.oid) AND contype IN ('p', 'u', 'x'))

    UNION ALL
    SELECT 'pg_constraint'::regclass, k.oid, 0, 'constraint',
        format('CONSTRAINT %I ON %s', conname, t.sql), t.label || '.' || conname, t.place, NULL, NULL,
        k.xmin::text,
        json_build_object(
            'own_name', conname, 'parent', t.id, 'variety', contype, 'definition', text,
            'is_hidden', contype = 'n' OR NOT is_own,
            'depth', CASE WHEN i.oid IS NULL THEN 0 ELSE t.depth END,
            'key', CASE contype WHEN 'p' THEN conkey END,
            'create', CASE WHEN is_own OR t.relispartition AND contype <> 'f'
                THEN format('ALTER TABLE %s ADD CONSTRAINT %I %s', t.sql, conname, text) END,
            'drop', CASE WHEN is_own
                THEN format('ALTER TABLE %s DROP CONSTRAINT %I', t.sql, conname) ELSE '' END,
            'rename', CASE WHEN is_own OR i.oid IS NOT NULL
                THEN format('ALTER TABLE %s RENAME CONSTRAINT %I TO ', t.sql, conname) ELSE '' END,
            'properties', json_build_object(
                'index options', format('ALTER INDEX %s SET (', i.sql)
                    || array_to_string(i.reloptions, ', ') || ')',
                'index comment', CASE WHEN i.oid IS NOT NULL THEN
                    format('COMMENT ON INDEX %s IS %L', i.sql, obj_description(i.oid, 'pg_class')) END,
                'cluster', CASE WHEN indisclustered
                    THEN format('ALTER TABLE %s CLUSTER ON %I', t.sql, i.relname) END,
                'replica identity', CASE WHEN indisreplident THEN format(
                    'ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', t.sql, i.relname) END),
            'fixed', i.reltablespace::text)
    FROM pg_constraint k JOIN tables t ON t.oid = k.conrelid
    LEFT JOIN relations i ON i.oid = k.conindid AND contype IN ('p', 'u', 'x')
    LEFT JOIN pg_index x ON x.indexrelid = i.oid,
        pg_get_constraintdef(k.oid) text, LATERAL (SELECT conparentid = 0 AND coninhcount = 0) o (is_own)
    WHERE contype <> 't' AND (contype <> 'f' OR conparentid = 0)

    UNION ALL
    SELECT 'pg_trigger'::regclass, g.oid, 0, 'trigger', format('TRIGGER %I ON %s', tgname, t.sql),
        t.label || '.' || tgname, t.place, NULL, NULL, g.xmin::text,
        json_build_object(
            'own_name', tgname, 'parent', t.id, 'definition', text, 'create', text,
            'is_hidden', is_ours, 'variety', CASE WHEN is_ours THEN 'capture'
                WHEN tgtype & 32 <> 0 AND tgenabled <> 'D' THEN 'truncate' END,
            'properties', json_build_object('enabled', CASE WHEN t.relkind <> 'v' THEN format(
                'ALTER TABLE %s %s TRIGGER %I', t.sql, CASE tgenabled WHEN 'O' THEN 'ENABLE'
                    WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'DISABLE' END,
                tgname) END))
    FROM pg_trigger g JOIN tables t ON t.oid = g.tgrelid, pg_get_triggerdef(g.oid) text,
        LATERAL (SELECT tgfoid = 'safety_ledger_guard.capture()'::regprocedure) o (is_ours)
    WHERE NOT tgisinternal AND tgparentid = 0

    UNION ALL
    SELECT 'pg_policy'::regclass, p.oid, 0, 'policy', format('POLICY %I ON %s', polname, t.sql),
        t.label || '.' || polname, t.place, NULL, NULL, p.xmin::text,
        json_build_object('own_name', polname, 'parent', t.id, 'definition', text, 'create', text)
    FROM pg_policy p JOIN tables t ON t.oid = p.polrelid,
        format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, t.sql,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            CASE polroles WHEN '{0}' THEN 'PUBLIC' ELSE array_to_string(polroles::regrole[], ', ') END,
            ' USING (' || pg_get_expr(polqual, t.oid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, t.oid) || ')') text

    UNION ALL
    SELECT 'pg_rewrite'::regclass, r.oid, 0, 'rule', format('RULE %I ON %s', rulename, t.sql),
        t.label || '.' || rulename, t.place, NULL, NULL, r.xmin::text,
        json_build_object('own_name', rulename, 'parent', t.id, 'definition', text, 'create', text,
            'fixed', ev_enabled)
    FROM pg_rewrite r JOIN tables t ON t.oid = r.ev_class, pg_get_ruledef(r.oid) text
    WHERE ev_type <> '1'

    UNION ALL
    SELECT 'pg_proc'::regclass, p.oid, 0, 'function', 'ROUTINE ' || p.oid::regprocedure,
        regexp_replace(p.oid::regprocedure::text, '^public\.', ''),
        CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || proname, proowner,
        coalesce(proacl, acldefault('f', proowner)), p.xmin::text,
        json_build_object('own_name', proname, 'space', nspname, 'definition', text, 'create', text,
            'variety', CASE WHEN prosecdef OR lanname NOT IN ('sql', 'plpgsql') THEN 'privileged'
                WHEN prorettype = 'trigger'::regtype THEN 'trigger' END)
    FROM pg_proc p JOIN spaces s ON s.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang,
        LATERAL (SELECT CASE WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid) END) o (text)
    WHERE ('pg_proc'::regclass, p.oid) NOT IN (SELECT * FROM members)

    UNION ALL
    SELECT 'pg_type'::regclass, y.oid, 0, CASE typtype WHEN 'e' THEN 'enum' ELSE 'type' END,
        'TYPE ' || y.oid::regtype, label, label, typowner,
        coalesce(typacl, acldefault('T', typowner)), concat(y.xmin, labels.written, fields.list),
        json_build_object('own_name', typname, 'space', nspname, 'labels', labels.plain,
            'fixed', fields.list,
            'definition', labels.quoted, 'create', CASE typtype WHEN 'e'
                THEN format('CREATE TYPE %s AS ENUM (%s)', y.oid::regtype, labels.quoted) END)
    FROM pg_type y JOIN spaces s ON s.oid = y.typnamespace, LATERAL (
        SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) AS quoted,
            array_agg(enumlabel ORDER BY enumsortorder) AS plain,
            string_agg(xmin::text, '' ORDER BY enumsortorder) AS written
        FROM pg_enum WHERE enumtypid = y.oid
    ) labels, LATERAL (
        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS list
        FROM pg_attribute WHERE attrelid = y.typrelid AND NOT attisdropped
    ) fields, concat(nullif(nspname, 'public') || '.', typname) label
    -- In version 13, a sequence has a row type too.
    WHERE typcategory <> 'A' AND typrelid NOT IN (SELECT oid FROM relations)
        AND ('pg_type'::regclass, y.oid) NOT IN (SELECT * FROM members)
)
SELECT json_build_object(
    'objects', (
        SELECT json_agg(json_build_array(rest, json_build_object(
            'id', concat_ws('/', class, o.oid, sub), 'kind', kind, 'path', path, 'name', name,
            'place', place, 'stamp', concat(stamp, '/', d.xmin), 'comment', d.description,
            'holder', holder::regrole, 'grants', CASE WHEN cardinality(acl) > 0 THEN (
                SELECT json_agg(json_build_array(
                    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                    privilege_type, is_grantable, grantor::regrole))
                FROM aclexplode(acl)) END
        )) ORDER BY o.oid, sub)
        FROM objects o
        LEFT JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (class, o.oid, sub)
    ),
    'others', (
        SELECT json_agg(json_build_object(
            'id', concat_ws('/', classid::regclass, objid, 0), 'kind', i.type,
            'name', i.identity, 'path', i.type || ' ' || i.identity, 'place', '*'))
        FROM (
            SELECT DISTINCT classid, objid FROM pg_depend d
            WHERE objid > 16383 AND deptype IN ('n', 'a') AND (
                classid <> ALL (ARRAY['pg_class', 'pg_attrdef', 'pg_constraint', 'pg_trigger',
                    'pg_policy', 'pg_rewrite', 'pg_proc', 'pg_type', 'pg_namespace']::regclass[])
                OR classid = 'pg_class'::regclass
                    AND objid IN (SELECT oid FROM pg_class WHERE relkind = 'f')
                OR classid = 'pg_constraint'::regclass
                    AND objid IN (SELECT oid FROM pg_constraint WHERE contypid <> 0))
                AND (classid, objid) NOT IN (SELECT * FROM members)
        ) found, pg_identify_object(classid, objid, 0) i
    ),
    -- Differs after any change to PostgreSQL's own objects, the guard's or an extension's.
    'off_limits', (
        WITH closed AS (
            SELECT oid, xmin FROM pg_namespace
            WHERE nspname IN
                ('pg_catalog', 'information_schema', 'safety_ledger_guard', 'safety_ledger_store')
        ), closed_relations AS MATERIALIZED (
            SELECT oid, xmin FROM pg_class WHERE relnamespace IN (SELECT oid FROM closed)
                OR ('pg_class'::regclass, oid) IN (SELECT * FROM members)
        ), versions AS MATERIALIZED (
            SELECT * FROM closed UNION ALL SELECT * FROM closed_relations
            UNION ALL SELECT oid, xmin FROM pg_proc WHERE pronamespace IN (SELECT oid FROM closed)
                OR ('pg_proc'::regclass, oid) IN (SELECT * FROM members)
            UNION ALL SELECT oid, xmin FROM pg_type WHERE typnamespace IN (SELECT oid FROM closed)
                OR ('pg_type'::regclass, oid) IN (SELECT * FROM members)
            UNION ALL SELECT attrelid, xmin FROM pg_attribute
                WHERE attnum > 0 AND attrelid IN (SELECT oid FROM closed_relations)
            UNION ALL SELECT oid, xmin FROM pg_trigger
                WHERE tgrelid IN (SELECT oid FROM closed_relations)
            UNION ALL SELECT oid, xmin FROM pg_constraint
                WHERE conrelid IN (SELECT oid FROM closed_relations)
        )
        SELECT concat(count(*), ' ', sum(hashtext(concat(oid, ' ', xmin))), ' ', (
            SELECT sum(hashtext(description)) FROM pg_description
            WHERE objoid IN (SELECT oid FROM versions)))
        FROM versions
    ),
    'server_functions', (
        SELECT json_agg(DISTINCT proname) FROM pg_proc WHERE proname >= 'pg_' AND proname < 'pg`'
    ),
    'runs_functions', EXISTS (
        SELECT FROM pg_depend
        WHERE refclassid = 'pg_proc'::regclass AND refobjid > 16383
            AND classid <> ALL (ARRAY['pg_trigger', 'pg_rewrite', 'pg_policy', 'pg_proc']::regclass[])
            AND (refclassid, refobjid) NOT IN (SELECT * FROM members))
)::text
