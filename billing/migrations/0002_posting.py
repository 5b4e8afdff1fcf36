"""The ledger's guards, and on PostgreSQL the function behind `billing.ledger.post`.

SQLite drops a table's triggers when a migration rebuilds it: one that alters `Entry` has to create them again.
"""

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FIXED = "id created_at period_at project decision_id revision line kind held cost credits item billed_as policy_version detail"
COLUMNS = ", ".join(FIXED.split())

SQLITE = [
    "CREATE TRIGGER ledger_keeps_rows BEFORE DELETE ON billing_entry BEGIN SELECT RAISE(ABORT, 'The ledger is append-only'); END",
    f"CREATE TRIGGER ledger_keeps_values BEFORE UPDATE OF {COLUMNS} ON billing_entry BEGIN SELECT RAISE(ABORT, 'The ledger is append-only'); END",
]

POSTGRES = [
    """
    CREATE FUNCTION billing_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'The ledger is append-only'; END $$
    """,
    f"""
    CREATE TRIGGER ledger_is_append_only BEFORE DELETE OR UPDATE OF {COLUMNS} ON billing_entry
    FOR EACH ROW EXECUTE FUNCTION billing_refuse()
    """,
    # These two tables are small and change all the time, so they are vacuumed by count and not by share.
    "ALTER TABLE billing_balance SET (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)",
    "ALTER TABLE billing_ticket SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)",
    """
    CREATE FUNCTION billing_post(payload jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
    DECLARE
        posting jsonb := payload->'posting';
        stub jsonb := posting->'ticket';
        payer text := posting->>'project';
        person text := posting->>'user_id';
        decision text := posting->>'decision_id';
        move int := posting->>'revision';
        moment timestamptz := posting->>'period_at';
        more_held bigint := payload->>'held';
        more_spent bigint := payload->>'cost';
        entry jsonb;
        guard jsonb;
        budget record;
    BEGIN
        FOR n IN 0 .. jsonb_array_length(payload->'guards') - 1 LOOP
            guard := payload->'guards'->n;
            SELECT b.cap, s.spent, s.held INTO budget FROM billing_budget b
            LEFT JOIN billing_balance s ON s.project = payer AND s.user_id = guard->>'holder'
                AND s.ends = (guard->>'ends')::timestamptz AND s.starts = (guard->>'starts')::timestamptz
            WHERE b.id = (guard->>'budget')::bigint;
            CONTINUE WHEN NOT FOUND;
            IF budget.spent IS NULL THEN
                RETURN ARRAY[n];
            ELSIF budget.spent + budget.held + more_held > budget.cap THEN
                RETURN ARRAY[n, budget.cap, budget.spent, budget.held];
            END IF;
        END LOOP;

        FOR n IN 0 .. jsonb_array_length(posting->'lines') - 1 LOOP
            entry := posting->'lines'->n;
            INSERT INTO billing_entry (
                created_at, period_at, project, user_id, decision_id, revision, line, kind,
                held, cost, credits, item, billed_as, policy_version, detail
            ) VALUES (
                (posting->>'now')::timestamptz, moment, payer, person, decision, move, n, entry->>'kind',
                (entry->>'held')::bigint, (entry->>'cost')::bigint, (entry->>'credits')::bigint, entry->>'item',
                entry->>'billed_as', (entry->>'policy_version')::int, nullif(entry->'detail', 'null')
            ) ON CONFLICT DO NOTHING;
            -- The first line decides between two moves from the same state.
            IF NOT FOUND THEN
                RETURN ARRAY[-1];
            END IF;
        END LOOP;
        IF more_held <> 0 OR more_spent <> 0 THEN
            UPDATE billing_balance SET held = held + more_held, spent = spent + more_spent
            WHERE project = payer AND user_id IN ('', person) AND ends > moment AND starts <= moment;
        END IF;
        IF stub <> 'null' THEN
            INSERT INTO billing_ticket (id, project, user_id, status, revision, amount, policy_version, due_at, audited, record)
            VALUES (
                decision, payer, person, stub->>'status', move, (stub->>'amount')::bigint, (stub->>'policy_version')::int,
                (stub->>'due_at')::timestamptz, false, stub->>'record'
            )
            ON CONFLICT (id) DO UPDATE SET status = excluded.status, revision = excluded.revision, amount = excluded.amount,
                policy_version = excluded.policy_version, due_at = excluded.due_at, audited = false, record = excluded.record;
        END IF;
        RETURN NULL;
    END $$
    """,
    """
    CREATE FUNCTION billing_post_all(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
    -- A plan that was made while these tables were small must not scan them once they are large.
    SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
    DECLARE
        answers jsonb := '[]';
        payload jsonb;
    BEGIN
        -- Shared with other postings. Opening a balance takes one alone, so no entry falls between its sum and its row.
        PERFORM pg_advisory_xact_lock_shared(key::bigint) FROM jsonb_array_elements_text(batch->'locks') AS key;
        -- All at the start and in order of id, so that two batches cannot deadlock.
        PERFORM FROM billing_balance WHERE id = ANY(ARRAY(
            SELECT touched.id FROM jsonb_array_elements(batch->'orders') AS o, LATERAL (
                SELECT id FROM billing_balance
                WHERE project = o->'posting'->>'project' AND user_id IN ('', o->'posting'->>'user_id')
                    AND ends > (o->'posting'->>'period_at')::timestamptz
                    AND starts <= (o->'posting'->>'period_at')::timestamptz
                OFFSET 0
            ) AS touched
        )) ORDER BY id FOR NO KEY UPDATE;
        FOR payload IN SELECT jsonb_array_elements(batch->'orders') LOOP
            answers := answers || jsonb_build_array(billing_post(payload));
        END LOOP;
        RETURN answers;
    END $$
    """,
]


def install(apps: object, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in POSTGRES if schema_editor.connection.vendor == "postgresql" else SQLITE:
        schema_editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial")]
    operations = [migrations.RunPython(install)]
