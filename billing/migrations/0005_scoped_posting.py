"""Guards the ledger's new columns, and on PostgreSQL installs `billing_book`, the function behind `billing.ledger`.

`billing_post_all`, which the previous release calls, now goes through `billing_book` too. So that release keeps scoped
balances and wallets right when it settles, cancels or expires a decision.
"""

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FIXED = "key_id, requested, held_credits, wallet"

SQLITE = [
    f"CREATE TRIGGER ledger_keeps_attribution BEFORE UPDATE OF {FIXED} ON billing_entry BEGIN SELECT RAISE(ABORT, 'The ledger is append-only'); END",
]

ORDER = """
CREATE TYPE billing_order AS (
    decision_id text, revision int, project text, user_id text, now timestamptz, period_at timestamptz,
    key_id text, requested text, metadata jsonb, prepaid boolean
)
"""

BOOK = """
CREATE FUNCTION billing_book(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
-- A plan that was made while these tables were small must not scan them once they are large.
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    orders billing_order[];
    -- Pairs of an order's number and the id of a balance that it counts in, sorted by order.
    pair_orders int[];
    pair_balances bigint[];
    pair int := 1;
    -- The locked balances, as parallel arrays. They are changed here, and written once at the end.
    ids bigint[];
    names text[];
    is_wallet boolean[];
    spents bigint[];
    helds bigint[];
    lapses timestamptz[];
    caps jsonb;
    waiting text[];
    woken text[] := '{}';
    answers jsonb[] := '{}';
    o billing_order;
    given jsonb;
    guard jsonb;
    entry jsonb;
    stub jsonb;
    answer jsonb;
    slot int;
    the_cap bigint;
    wanted bigint;
    room numeric;
    more_held bigint;
    more_spent bigint;
BEGIN
    -- billing/locks.py explains the locks and their order.
    PERFORM pg_advisory_xact_lock_shared(number::bigint) FROM jsonb_array_elements_text(batch->'locks') AS number;

    orders := ARRAY(
        SELECT ROW(
            p.decision_id, p.revision, p.project, p.user_id, p.now, p.period_at,
            CASE WHEN first.id IS NULL THEN p.key_id ELSE first.key_id END,
            coalesce(first.requested, p.requested),
            CASE WHEN first.id IS NULL THEN p.metadata ELSE first.metadata END,
            coalesce(p.prepaid, false) OR first.held_credits IS NOT NULL
        )::billing_order
        FROM jsonb_array_elements(batch->'orders') WITH ORDINALITY AS sent(body, n)
        CROSS JOIN jsonb_populate_record(NULL::billing_order, sent.body->'posting') AS p
        LEFT JOIN LATERAL (
            SELECT e.id, e.key_id, e.requested, e.metadata, e.held_credits FROM billing_entry e
            WHERE p.revision IS DISTINCT FROM 0 AND e.decision_id = p.decision_id ORDER BY e.revision, e.line LIMIT 1
        ) AS first ON true
        ORDER BY sent.n
    );
    PERFORM pg_advisory_xact_lock_shared(hashtext(k.project), hashtext(k.key_id))
    FROM (SELECT DISTINCT project, key_id FROM unnest(orders) WHERE key_id IS NOT NULL ORDER BY 1, 2) AS k;

    SELECT array_agg(p.ordinality ORDER BY p.ordinality), array_agg(touched.id ORDER BY p.ordinality)
    INTO pair_orders, pair_balances
    FROM unnest(orders) WITH ORDINALITY AS p, LATERAL (
        SELECT b.id FROM billing_balance b
        WHERE b.project = p.project AND b.user_id IN ('', p.user_id) AND b.ends > p.period_at AND b.starts <= p.period_at
        UNION ALL
        SELECT scoped.id FROM (
            SELECT f.id::text, CASE f.per WHEN 'user' THEN p.user_id WHEN 'key' THEN p.key_id ELSE '' END
            FROM billing_filter f
            WHERE f.project = p.project
                AND (f."only"->'users' IS NULL OR f."only"->'users' ? p.user_id)
                AND (f."only"->'keys' IS NULL OR f."only"->'keys' ? p.key_id)
                AND NOT EXISTS (
                    SELECT FROM jsonb_each(f."only"->'metadata') AS tag
                    WHERE (tag.value ? (p.metadata->>tag.key)) IS NOT TRUE
                )
            UNION ALL
            SELECT 'wallet', p.user_id WHERE p.prepaid
        ) AS s(scope, holder), LATERAL (
            SELECT b.id FROM billing_balance b
            WHERE b.project = p.project AND b.scope = s.scope AND b.scope > '' AND b.holder = s.holder
                AND b.ends > p.period_at AND b.starts <= p.period_at
            OFFSET 0
        ) AS scoped
        OFFSET 0
    ) AS touched;

    SELECT array_agg(id), array_agg(scope = 'wallet'), array_agg(spent), array_agg(held), array_agg(lapses_at), array_agg(
        concat_ws('/', project, scope, date_part('epoch', starts)::bigint, date_part('epoch', ends)::bigint, coalesce(user_id, holder))
    )
    INTO ids, is_wallet, spents, helds, lapses, names
    FROM (SELECT * FROM billing_balance WHERE id = ANY(pair_balances) ORDER BY id FOR NO KEY UPDATE) AS locked;

    SELECT (
        SELECT jsonb_object_agg(b.id, b.cap) FROM billing_budget b
        WHERE b.id = ANY(ARRAY(SELECT jsonb_array_elements_text(batch->'budgets')::bigint))
    ), ARRAY(
        SELECT p.project FROM (SELECT DISTINCT project FROM unnest(orders)) AS p,
        LATERAL (SELECT FROM billing_ticket t WHERE t.project = p.project AND t.status = 'paused' LIMIT 1) AS paused
    ) INTO caps, waiting;

    FOR n IN 1 .. cardinality(orders) LOOP
        o := orders[n];
        given := batch->'orders'->(n - 1);
        answer := CASE WHEN given ? 'refused' THEN '[-1]'::jsonb END;

        -- A guard is [budget, cap, balance, queue, needs].
        FOR g IN 0 .. jsonb_array_length(given->'guards') - 1 LOOP
            EXIT WHEN answer IS NOT NULL;
            guard := given->'guards'->g;
            CONTINUE WHEN guard->>0 IS NOT NULL AND caps->(guard->>0) IS NULL;
            slot := array_position(names, guard->>2);
            IF slot IS NULL OR lapses[slot] <= o.now THEN
                answer := jsonb_build_array(g);
                EXIT;
            END IF;
            the_cap := coalesce(guard->>1, caps->>(guard->>0));
            wanted := guard->>4;
            room := the_cap::numeric - spents[slot] - helds[slot];
            -- A newcomer gets only what is left after the paused work that now fits.
            IF wanted > 0 AND wanted <= room AND o.revision = 0 AND o.project = ANY(waiting) THEN
                room := room - (
                    SELECT coalesce(sum(t.needs), 0) FROM billing_ticket t
                    WHERE t.project = o.project AND t.status = 'paused' AND t.queue = guard->>3 AND t.needs <= room::bigint
                );
            END IF;
            IF wanted > room THEN
                answer := jsonb_build_array(g, the_cap, spents[slot], helds[slot]);
            END IF;
        END LOOP;

        FOR l IN 0 .. jsonb_array_length(given->'posting'->'lines') - 1 LOOP
            EXIT WHEN answer IS NOT NULL;
            entry := given->'posting'->'lines'->l;
            INSERT INTO billing_entry (
                created_at, period_at, project, user_id, decision_id, revision, line, kind, held, cost, credits,
                item, billed_as, policy_version, detail, key_id, requested, metadata, held_credits, wallet
            ) VALUES (
                o.now, o.period_at, o.project, o.user_id, o.decision_id, o.revision, l, entry->>'kind',
                (entry->>'held')::bigint, (entry->>'cost')::bigint, (entry->>'credits')::bigint,
                entry->>'item', entry->>'billed_as', (entry->>'policy_version')::int, nullif(entry->'detail', 'null'),
                o.key_id, o.requested, o.metadata,
                CASE WHEN o.prepaid THEN coalesce((entry->>'held_credits')::bigint, 0) END,
                CASE WHEN o.prepaid THEN -coalesce((entry->>'credits')::bigint, 0) END
            ) ON CONFLICT DO NOTHING;
            -- The first line decides between two changes from the same state.
            IF NOT FOUND THEN
                answer := '[-1]';
            END IF;
        END LOOP;

        WHILE pair_orders[pair] = n LOOP
            slot := array_position(ids, pair_balances[pair]);
            pair := pair + 1;
            CONTINUE WHEN answer IS NOT NULL OR slot IS NULL;
            more_held := given->>(CASE WHEN is_wallet[slot] THEN 'held_credits' ELSE 'held' END);
            more_spent := given->>(CASE WHEN is_wallet[slot] THEN 'credits' ELSE 'cost' END);
            helds[slot] := helds[slot] + more_held;
            spents[slot] := spents[slot] + more_spent;
            IF more_held + more_spent < 0 AND o.project = ANY(waiting) THEN
                woken := woken || o.project;
            END IF;
        END LOOP;

        stub := given->'posting'->'ticket';
        IF answer IS NULL AND stub <> 'null' THEN
            INSERT INTO billing_ticket (
                id, project, user_id, status, revision, amount, policy_version, due_at, audited, record, credits, queue, needs
            ) VALUES (
                o.decision_id, o.project, o.user_id, stub->>'status', o.revision, (stub->>'amount')::bigint,
                (stub->>'policy_version')::int, (stub->>'due_at')::timestamptz, false, stub->>'record',
                (stub->>'credits')::bigint, stub->>'queue', (stub->>'needs')::bigint
            )
            ON CONFLICT (id) DO UPDATE SET status = excluded.status, revision = excluded.revision, amount = excluded.amount,
                policy_version = excluded.policy_version, due_at = excluded.due_at, audited = false, record = excluded.record,
                credits = excluded.credits, queue = excluded.queue, needs = excluded.needs;
            IF stub->>'status' = 'paused' THEN
                woken := woken || o.project;
            END IF;
        END IF;
        answers := array_append(answers, answer);
    END LOOP;

    IF ids IS NOT NULL THEN
        UPDATE billing_balance b
        SET spent = spents[array_position(ids, b.id)], held = helds[array_position(ids, b.id)], changed = true
        WHERE b.id = ANY(ids) AND (b.spent, b.held) <> (spents[array_position(ids, b.id)], helds[array_position(ids, b.id)]);
    END IF;
    IF woken <> '{}' THEN
        INSERT INTO billing_wakeup (project, due_at) SELECT DISTINCT unnest(woken), 'epoch'::timestamptz;
    END IF;
    RETURN to_jsonb(answers);
END $$
"""

PREVIOUS_RELEASE = """
CREATE OR REPLACE FUNCTION billing_post_all(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    orders jsonb := '[]';
    budgets jsonb := '[]';
    given jsonb;
    posting jsonb;
    guards jsonb;
    status text;
    earlier record;
    freed bigint;
BEGIN
    FOR given IN SELECT jsonb_array_elements(batch->'orders') LOOP
        posting := given->'posting';
        status := posting->'ticket'->>'status';
        SELECT t.status, t.credits, t.queue, t.needs INTO earlier FROM billing_ticket t WHERE t.id = posting->>'decision_id';
        -- That release knows nothing of wallets, so the credits that a decision holds are freed for it.
        freed := CASE WHEN earlier.status = 'run' AND status <> 'run' THEN earlier.credits ELSE 0 END;
        IF freed <> 0 THEN
            posting := jsonb_set(posting, '{lines,-1,held_credits}', to_jsonb(-freed));
        END IF;
        IF status IS NOT NULL THEN
            posting := jsonb_set(posting, '{ticket}', posting->'ticket' || jsonb_build_object(
                'credits', coalesce(earlier.credits, 0) - freed,
                'queue', coalesce(earlier.queue, ''),
                'needs', coalesce(earlier.needs, 0)
            ));
        END IF;
        IF status = 'run' THEN
            posting := posting || jsonb_build_object('metadata', (posting->'ticket'->>'record')::json->'request'->'metadata');
        END IF;
        SELECT coalesce(jsonb_agg(jsonb_build_array(
            g->'budget', NULL,
            concat_ws(
                '/', posting->>'project', '', date_part('epoch', (g->>'starts')::timestamptz)::bigint,
                date_part('epoch', (g->>'ends')::timestamptz)::bigint, g->>'holder'
            ),
            concat_ws('/', g->>'budget', g->>'holder'), given->'held'
        ) ORDER BY n), '[]'), budgets || coalesce(jsonb_agg(g->'budget'), '[]')
        INTO guards, budgets FROM jsonb_array_elements(given->'guards') WITH ORDINALITY AS sent(g, n);
        given := given || jsonb_build_object(
            'posting', posting, 'guards', guards, 'held_credits', -freed,
            'credits', (SELECT coalesce(sum((line->>'credits')::bigint), 0) FROM jsonb_array_elements(posting->'lines') AS line)
        );
        -- It would resume this work without holding its credits.
        IF earlier.status = 'paused' AND status = 'run'
            AND EXISTS (SELECT FROM billing_project WHERE id = posting->>'project' AND prepaid) THEN
            given := given || '{"refused": true}';
        END IF;
        orders := orders || jsonb_build_array(given);
    END LOOP;
    RETURN billing_book(jsonb_build_object('locks', batch->'locks', 'budgets', budgets, 'orders', orders));
END $$
"""

POSTGRES = [
    f"""
    CREATE TRIGGER ledger_keeps_attribution BEFORE UPDATE OF {FIXED} ON billing_entry
    FOR EACH ROW EXECUTE FUNCTION billing_refuse()
    """,
    "ALTER TABLE billing_wakeup SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)",
    ORDER,
    BOOK,
    PREVIOUS_RELEASE,
    "DROP FUNCTION billing_post",
    # The previous release writes no wakeup when it raises or deletes a cap.
    """
    CREATE FUNCTION billing_wake() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO billing_wakeup (project, due_at) VALUES (OLD.project_id, 'epoch'); RETURN NULL; END $$
    """,
    """
    CREATE TRIGGER a_changed_cap_wakes AFTER DELETE OR UPDATE OF cap ON billing_budget
    FOR EACH ROW EXECUTE FUNCTION billing_wake()
    """,
]


def install(apps: object, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in POSTGRES if schema_editor.connection.vendor == "postgresql" else SQLITE:
        schema_editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("billing", "0004_scopes_and_wallets")]
    operations = [migrations.RunPython(install)]
