-- Unlike the tables, these are replaced whole on every install and after every migration.

-- The settings fix how values are spelt, whatever the session has chosen.
CREATE OR REPLACE FUNCTION safety_ledger_guard.capture() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = 'UTC' SET bytea_output = hex SET lc_monetary = 'C'
SET quote_all_identifiers = off
AS $$
BEGIN
    INSERT INTO safety_ledger_guard.unmarked VALUES (pg_current_xact_id()) ON CONFLICT DO NOTHING;
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO safety_ledger_guard.captured VALUES (pg_current_xact_id(), TG_RELID,
            OLD.ctid, NEW.ctid, textin(record_out(OLD)), textin(record_out(NEW)),
            pg_trigger_depth());
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO safety_ledger_guard.captured VALUES (pg_current_xact_id(), TG_RELID,
            OLD.ctid, NULL, textin(record_out(OLD)), NULL, pg_trigger_depth());
    ELSE
        INSERT INTO safety_ledger_guard.captured VALUES (pg_current_xact_id(), TG_RELID,
            NULL, NEW.ctid, NULL, textin(record_out(NEW)), pg_trigger_depth());
    END IF;
    RETURN NULL;
END $$;

-- Stops the agents' login from committing changes that the ledger has not marked. SET CONSTRAINTS
-- fires it too, so it defers itself and queues another row. Only a commit then fires it again
-- within the same statement.
CREATE OR REPLACE FUNCTION safety_ledger_guard.refuse_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM safety_ledger_guard.unmarked, safety_ledger_guard.installation
        WHERE xact = NEW.xact AND login = session_user
    ) THEN
        RETURN NULL;
    END IF;
    IF NEW.fired_at = statement_timestamp() THEN
        RAISE EXCEPTION 'Safety Ledger has not allowed this commit, so nothing was committed'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    SET CONSTRAINTS safety_ledger_guard.commit_gate DEFERRED;
    INSERT INTO safety_ledger_guard.unmarked
        VALUES (NEW.xact, NEW.round + 1, statement_timestamp());
    RETURN NULL;
END $$;

-- A row as capture() spells it, for types such as regclass whose text depends on the search path.
CREATE OR REPLACE FUNCTION safety_ledger_guard.spelt(anyelement) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS 'SELECT concat($1)';

-- Only the functions below can call it, and they have set the search path.
CREATE OR REPLACE FUNCTION safety_ledger_guard.require_key(given text) RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM safety_ledger_guard.installation WHERE key = given) THEN
        RAISE EXCEPTION 'only the ledger that set up this schema may use it'
            USING ERRCODE = 'SL001';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION safety_ledger_guard.captured_count() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
    RETURN (SELECT count(*) FROM safety_ledger_guard.captured WHERE xact = pg_current_xact_id());
END $$;

-- In the order of capture. A sequence would give that too, but would change an agent's lastval().
CREATE OR REPLACE FUNCTION safety_ledger_guard.changes(key text, skipped bigint)
RETURNS TABLE (relation oid, old_place text, new_place text, old_row text, new_row text, depth int)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    PERFORM safety_ledger_guard.require_key(key);
    RETURN QUERY
        SELECT c.relation, c.old_place::text, c.new_place::text, c.old_row, c.new_row, c.depth
        FROM safety_ledger_guard.captured c
        WHERE c.xact = pg_current_xact_id()
        ORDER BY c.cmin::text::bigint OFFSET skipped;
END $$;

CREATE OR REPLACE FUNCTION safety_ledger_guard.is_settled(wanted text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (SELECT FROM safety_ledger_guard.markers WHERE attempt = wanted);
END $$;

-- The marker of an action's execution, as [sequence, receipt], if it has one.
CREATE OR REPLACE FUNCTION safety_ledger_guard.execution_of(wanted text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
BEGIN
    RETURN (
        SELECT json_build_array(sequence, receipt) FROM safety_ledger_guard.markers
        WHERE action = wanted);
END $$;

-- Gives the marker's sequence number, or NULL if the attempt or the action has a marker already.
CREATE OR REPLACE FUNCTION safety_ledger_guard.mark(
    key text, named text, given text, executes text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    drawn bigint;
BEGIN
    PERFORM safety_ledger_guard.require_key(key);
    DELETE FROM safety_ledger_guard.captured WHERE xact = pg_current_xact_id();
    DELETE FROM safety_ledger_guard.unmarked WHERE xact = pg_current_xact_id();
    INSERT INTO safety_ledger_guard.markers (attempt, receipt, action)
        VALUES (named, given, nullif(executes, ''))
        ON CONFLICT DO NOTHING RETURNING sequence INTO drawn;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN drawn;
END $$;

-- Runs a schema change with the owner's rights, in the caller's transaction, which then cannot
-- commit unmarked. The command can use `data` as $1. `settings` can override any of those below.
CREATE OR REPLACE FUNCTION safety_ledger_guard.run_as_owner(
    key text, command text, settings jsonb, data text
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = 'UTC' SET bytea_output = hex SET lc_monetary = 'C'
SET quote_all_identifiers = off SET standard_conforming_strings = on SET row_security = off
SET array_nulls = on SET xmloption = content SET synchronize_seqscans = off SET jit = off
SET check_function_bodies = off SET default_tablespace = '' SET default_table_access_method = heap
AS $$
BEGIN
    PERFORM safety_ledger_guard.require_key(key);
    INSERT INTO safety_ledger_guard.unmarked VALUES (pg_current_xact_id()) ON CONFLICT DO NOTHING;
    PERFORM set_config(name, value, true) FROM jsonb_each_text(settings) AS given (name, value);
    EXECUTE command USING data;
END $$;

-- For a query of one text column. A table's rows come in the order in which they are stored.
CREATE OR REPLACE FUNCTION safety_ledger_guard.read_as_owner(key text, query text)
RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = 'UTC' SET bytea_output = hex SET lc_monetary = 'C'
SET quote_all_identifiers = off SET standard_conforming_strings = on SET row_security = off
SET array_nulls = on SET xmloption = content SET synchronize_seqscans = off SET jit = off
SET max_parallel_workers_per_gather = 0 SET enable_indexonlyscan = off SET enable_seqscan = on
AS $$
BEGIN
    PERFORM safety_ledger_guard.require_key(key);
    RETURN QUERY EXECUTE query;
END $$;

-- PostgreSQL's own count of the row versions that this session has added and removed, as a list of
-- [table, added, removed]. A caller who knows which tables can have a count saves the search.
CREATE OR REPLACE FUNCTION safety_ledger_guard.writes(among oid[] DEFAULT NULL) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id oid;
    counts bigint[] := '{}';
BEGIN
    IF NOT current_setting('track_counts')::boolean THEN
        RAISE EXCEPTION 'track_counts is off' USING ERRCODE = 'SL002';
    END IF;
    IF among IS NULL THEN
        among := ARRAY(
            SELECT c.oid FROM pg_class c
            WHERE c.relkind IN ('r', 'm') AND c.oid NOT IN (
                    'safety_ledger_guard.captured'::regclass, 'safety_ledger_guard.unmarked'::regclass)
                AND pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
                    + pg_stat_get_xact_tuples_deleted(c.oid) > 0
        );
    ELSE
        among := among || 'safety_ledger_guard.markers'::regclass::oid;
    END IF;
    FOREACH id IN ARRAY among LOOP
        counts := counts || ARRAY[[
            id::bigint,
            pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id),
            pg_stat_get_xact_tuples_deleted(id) + pg_stat_get_xact_tuples_updated(id)
        ]];
    END LOOP;
    RETURN to_json(counts);
END $$;

-- Differs after any change to what the ledger remembers of the schema, since a catalog row that is
-- written gets a new xmin. A change of default shows in pg_attribute. Each action asks several
-- times, so a catalog is only read if some table has a use for it.
CREATE OR REPLACE FUNCTION safety_ledger_guard.schema_version() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    written xid[];
    triggers text[];
    has_rules boolean;
    has_heirs boolean;
    has_policies boolean;
    exempt oid[];
    -- What an application makes and drops in these is no change to the schema.
    temporary oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE starts_with(nspname, 'pg_temp'));
BEGIN
    SELECT
        array_agg(c.xmin ORDER BY c.oid)
            || ARRAY(
                SELECT a.xmin FROM pg_attribute a
                WHERE a.attnum > 0 AND a.attrelid = ANY (
                    array_agg(c.oid) FILTER (WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm')))
                ORDER BY a.attrelid, a.attnum)
            || ARRAY(
                SELECT xmin FROM pg_constraint WHERE oid > 16383 AND connamespace <> ALL (temporary)
                ORDER BY oid)
            || ARRAY(
                SELECT xmin FROM pg_type WHERE oid > 16383 AND typtype IN ('d', 'e')
                    AND typnamespace <> ALL (temporary)
                ORDER BY oid)
            || ARRAY(
                SELECT xmin FROM pg_namespace WHERE NOT starts_with(nspname, 'pg_') ORDER BY oid),
        -- Undo switches triggers and their functions off and on again, which should not count.
        ARRAY(
            SELECT concat(oid, tgenabled, tgfoid, tgname, tgtype) FROM pg_trigger
            WHERE tgrelid = ANY (array_agg(c.oid) FILTER (WHERE c.relhastriggers))
            ORDER BY tgrelid, tgname)
            || ARRAY(
                SELECT CASE WHEN prorettype = 'trigger'::regtype
                    THEN concat(oid, proname, proowner, prolang, prosecdef, proacl, prosrc)
                    ELSE xmin::text END
                FROM pg_proc WHERE oid > 16383 AND pronamespace <> ALL (temporary) ORDER BY oid),
        bool_or(c.relhasrules), bool_or(c.relhassubclass), bool_or(c.relrowsecurity)
    INTO written, triggers, has_rules, has_heirs, has_policies
    FROM pg_class c WHERE c.oid > 16383 AND c.relpersistence <> 't';
    IF has_rules THEN
        written := written || ARRAY(SELECT xmin FROM pg_rewrite WHERE oid > 16383 ORDER BY oid);
    END IF;
    IF has_heirs THEN
        written := written || ARRAY(
            SELECT xmin FROM pg_inherits WHERE inhrelid > 16383 ORDER BY inhrelid, inhseqno);
    END IF;
    IF has_policies THEN
        written := written || ARRAY(SELECT xmin FROM pg_policy WHERE oid > 16383 ORDER BY oid)
            || ARRAY(SELECT xmin FROM pg_auth_members ORDER BY roleid, member, grantor);
        exempt := ARRAY(SELECT oid FROM pg_roles WHERE rolbypassrls ORDER BY oid);
    END IF;
    RETURN concat_ws(
        ' ', hash_array_extended(written, 0), hash_array_extended(triggers, 0), exempt);
END $$;

