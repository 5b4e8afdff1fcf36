"""Guards the ledger's new columns, and on PostgreSQL installs `billing_book`, the function behind `billing.ledger`.

`billing_post_all`, which the previous release calls, now goes through `billing_book` too. So that release keeps scoped
balances and wallets right when it settles, cancels or expires a decision. Its helper `billing_post` stays until the
next release, since a call that began before this migration still needs it.
"""

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FIXED = "key_id, requested, held_credits, wallet"

SQLITE = [
    f"CREATE TRIGGER ledger_keeps_attribution BEFORE UPDATE OF {FIXED} ON billing_entry BEGIN SELECT RAISE(ABORT, 'The ledger is append-only'); END",
]

# The structs of billing/postings.py.
TYPES = """
CREATE TYPE billing_line AS (
    kind text, held bigint, cost bigint, credits bigint, item text, billed_as text, policy_version int, detail jsonb,
    held_credits bigint
);
CREATE TYPE billing_stub AS (
    status text, amount bigint, policy_version int, due_at timestamptz, record text, credits bigint, queue text, needs bigint
);
CREATE TYPE billing_posting AS (
    decision_id text, revision int, project text, user_id text, now timestamptz, period_at timestamptz,
    lines billing_line[], ticket billing_stub, key_id text, requested text, metadata jsonb, prepaid boolean
);
CREATE TYPE billing_guard AS (budget bigint, cap bigint, balance text, queue text, needs bigint);
CREATE TYPE billing_order AS (
    posting billing_posting, guards billing_guard[], held bigint, cost bigint, held_credits bigint, credits bigint,
    refused boolean
)
"""

BOOK = """
CREATE FUNCTION billing_book(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
-- A plan that was made while these tables were small must not scan them once they are large. Where several indexes
-- could serve a lookup, it asks for the order that only the right one has, and sorting is not allowed to stand in.
SET enable_seqscan = off SET enable_sort = off SET enable_incremental_sort = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    orders billing_order[];
    postings billing_posting[];
    -- Pairs of an order's number and the id of a balance that it counts in, sorted by order.
    pair_orders int[];
    pair_balances bigint[];
    pair int;
    -- The locked balances, as parallel arrays.
    ids bigint[];
    names text[];
    is_wallet boolean[];
    old_spents bigint[];
    old_helds bigint[];
    lapses timestamptz[];
    caps jsonb;
    waiting text[];
    -- What the batch changes. It is worked out in memory, and each table is then written once.
    spents bigint[];
    helds bigint[];
    booked billing_posting[];
    woken text[];
    answers jsonb[];
    -- Moves, as "decision/revision", that others have booked, and those with this batch's own.
    overtaken text[] := '{}';
    moves text[];
    o billing_order;
    p billing_posting;
    guard billing_guard;
    answer jsonb;
    slot int;
    the_cap bigint;
    room numeric;
    more_held bigint;
    more_spent bigint;
BEGIN
    -- billing/locks.py explains the locks and their order.
    PERFORM pg_advisory_xact_lock_shared(number::bigint) FROM jsonb_array_elements_text(batch->'locks') AS number;

    SELECT array_agg(sent), array_agg(ROW(
        (posting).decision_id, (posting).revision, (posting).project, (posting).user_id, (posting).now,
        (posting).period_at, (posting).lines, (posting).ticket,
        CASE WHEN first.id IS NULL THEN (posting).key_id ELSE first.key_id END,
        coalesce(first.requested, (posting).requested),
        CASE WHEN first.id IS NULL THEN (posting).metadata ELSE first.metadata END,
        coalesce((posting).prepaid, false) OR first.held_credits IS NOT NULL
    )::billing_posting)
    INTO orders, postings
    FROM jsonb_populate_recordset(NULL::billing_order, batch->'orders') AS sent
    -- A nested loop is the only way to run this join, so the orders keep their sequence.
    LEFT JOIN LATERAL (
        SELECT e.id, e.key_id, e.requested, e.metadata, e.held_credits FROM billing_entry e
        WHERE (posting).revision IS DISTINCT FROM 0 AND e.decision_id = (posting).decision_id
        ORDER BY e.revision, e.line LIMIT 1
    ) AS first ON true;
    PERFORM pg_advisory_xact_lock_shared(hashtext(k.project), hashtext(k.key_id))
    FROM (SELECT DISTINCT project, key_id FROM unnest(postings) WHERE key_id IS NOT NULL ORDER BY 1, 2) AS k;

    SELECT array_agg(one.ordinality ORDER BY one.ordinality), array_agg(touched.id ORDER BY one.ordinality)
    INTO pair_orders, pair_balances
    FROM unnest(postings) WITH ORDINALITY AS one, LATERAL (
        SELECT plain.id FROM unnest(ARRAY['', nullif(one.user_id, '')]) AS whose, LATERAL (
            SELECT b.id FROM billing_balance b
            WHERE b.project = one.project AND b.user_id = whose
                AND b.ends > one.period_at AND b.starts <= one.period_at
            ORDER BY b.ends, b.starts OFFSET 0
        ) AS plain
        UNION ALL
        SELECT scoped.id FROM (
            SELECT f.id::text, CASE f.per WHEN 'user' THEN one.user_id WHEN 'key' THEN one.key_id ELSE '' END
            FROM billing_filter f
            WHERE f.project = one.project
                AND (f."only"->'users' IS NULL OR f."only"->'users' ? one.user_id)
                AND (f."only"->'keys' IS NULL OR f."only"->'keys' ? one.key_id)
                AND NOT EXISTS (
                    SELECT FROM jsonb_each(f."only"->'metadata') AS tag
                    WHERE (tag.value ? (one.metadata->>tag.key)) IS NOT TRUE
                )
            UNION ALL
            SELECT 'wallet', one.user_id WHERE one.prepaid
        ) AS s(scope, holder), LATERAL (
            SELECT b.id FROM billing_balance b
            WHERE b.project = one.project AND b.scope = s.scope AND b.scope > '' AND b.holder = s.holder
                AND b.ends > one.period_at AND b.starts <= one.period_at
            ORDER BY b.ends, b.starts OFFSET 0
        ) AS scoped
        OFFSET 0
    ) AS touched;

    IF pair_balances IS NOT NULL THEN
        SELECT array_agg(id), array_agg(scope = 'wallet'), array_agg(spent), array_agg(held), array_agg(lapses_at), array_agg(
            concat_ws('/', project, scope, date_part('epoch', starts)::bigint, date_part('epoch', ends)::bigint, coalesce(user_id, holder))
        )
        INTO ids, is_wallet, old_spents, old_helds, lapses, names
        FROM (SELECT * FROM billing_balance WHERE id = ANY(pair_balances) ORDER BY id FOR NO KEY UPDATE) AS locked;

        waiting := ARRAY(
            SELECT one.project FROM (SELECT DISTINCT project FROM unnest(postings)) AS one,
            LATERAL (SELECT FROM billing_ticket t WHERE t.project = one.project AND t.status = 'paused' LIMIT 1) AS paused
        );
    END IF;
    IF batch->'budgets' <> '[]' THEN
        SELECT jsonb_object_agg(b.id, b.cap) INTO caps FROM billing_budget b
        WHERE b.id = ANY(ARRAY(SELECT jsonb_array_elements_text(batch->'budgets')::bigint));
    END IF;

    -- This repeats only if a move turns out to be booked already.
    LOOP
        spents := old_spents; helds := old_helds; moves := overtaken; pair := 1;
        booked := '{}'; woken := '{}'; answers := '{}';

        FOR n IN 1 .. coalesce(cardinality(orders), 0) LOOP
            o := orders[n];
            p := postings[n];
            answer := CASE WHEN o.refused THEN '[-1]'::jsonb END;

            FOR g IN 1 .. cardinality(o.guards) LOOP
                EXIT WHEN answer IS NOT NULL;
                guard := o.guards[g];
                CONTINUE WHEN guard.budget IS NOT NULL AND caps->guard.budget::text IS NULL;
                slot := array_position(names, guard.balance);
                IF slot IS NULL OR lapses[slot] <= p.now THEN
                    answer := jsonb_build_array(g - 1);
                    EXIT;
                END IF;
                the_cap := coalesce(guard.cap, (caps->guard.budget::text)::bigint);
                room := the_cap::numeric - spents[slot] - helds[slot];
                -- A newcomer gets only what is left after the paused work that now fits.
                IF guard.needs > 0 AND guard.needs <= room AND p.revision = 0 AND p.project = ANY(waiting) THEN
                    room := room - (
                        SELECT coalesce(sum(fits.needs), 0) FROM (
                            SELECT t.needs FROM billing_ticket t
                            WHERE t.project = p.project AND t.status = 'paused' AND t.queue = guard.queue AND t.needs <= room::bigint
                            ORDER BY t.needs
                        ) AS fits
                    );
                END IF;
                IF guard.needs > room THEN
                    answer := jsonb_build_array(g - 1, the_cap, spents[slot], helds[slot]);
                END IF;
            END LOOP;

            IF cardinality(p.lines) > 0 AND p.revision IS NOT NULL THEN
                IF p.decision_id || '/' || p.revision = ANY(moves) THEN
                    answer := '[-1]';
                ELSIF answer IS NULL THEN
                    moves := array_append(moves, p.decision_id || '/' || p.revision);
                ELSIF EXISTS (SELECT FROM billing_entry WHERE decision_id = p.decision_id AND revision = p.revision) THEN
                    answer := '[-1]';
                END IF;
            END IF;

            WHILE pair_orders[pair] = n LOOP
                slot := array_position(ids, pair_balances[pair]);
                pair := pair + 1;
                CONTINUE WHEN answer IS NOT NULL OR slot IS NULL;
                more_held := CASE WHEN is_wallet[slot] THEN o.held_credits ELSE o.held END;
                more_spent := CASE WHEN is_wallet[slot] THEN o.credits ELSE o.cost END;
                helds[slot] := helds[slot] + more_held;
                spents[slot] := spents[slot] + more_spent;
                IF more_held + more_spent < 0 AND p.project = ANY(waiting) THEN
                    woken := woken || p.project;
                END IF;
            END LOOP;

            IF answer IS NULL THEN
                booked := array_append(booked, p);
                IF (p.ticket).status = 'paused' THEN
                    woken := woken || p.project;
                END IF;
            END IF;
            answers := array_append(answers, answer);
        END LOOP;

        BEGIN
            INSERT INTO billing_entry (
                created_at, period_at, project, user_id, decision_id, revision, line, kind, held, cost, credits,
                item, billed_as, policy_version, detail, key_id, requested, metadata, held_credits, wallet
            )
            SELECT b.now, b.period_at, b.project, b.user_id, b.decision_id, b.revision, l.ordinality - 1, l.kind, l.held,
                l.cost, l.credits, l.item, l.billed_as, l.policy_version, l.detail, b.key_id, b.requested, b.metadata,
                CASE WHEN b.prepaid THEN coalesce(l.held_credits, 0) END,
                CASE WHEN b.prepaid THEN -coalesce(l.credits, 0) END
            FROM unnest(booked) AS b, unnest(b.lines) WITH ORDINALITY AS l;
            EXIT;
        EXCEPTION WHEN unique_violation THEN
            -- The first line decides between two changes from the same state.
            moves := ARRAY(
                SELECT b.decision_id || '/' || b.revision FROM unnest(booked) AS b, LATERAL (
                    SELECT FROM billing_entry e
                    WHERE (e.decision_id, e.revision, e.line) = (b.decision_id, b.revision, 0) LIMIT 1
                ) AS taken
            );
            IF moves <@ overtaken THEN
                RAISE;
            END IF;
            overtaken := overtaken || moves;
        END;
    END LOOP;

    INSERT INTO billing_ticket (
        id, project, user_id, status, revision, amount, policy_version, due_at, audited, record, credits, queue, needs
    )
    SELECT DISTINCT ON (decision_id) decision_id, project, user_id, (ticket).status, revision, (ticket).amount,
        (ticket).policy_version, (ticket).due_at, false, (ticket).record, (ticket).credits, (ticket).queue, (ticket).needs
    FROM unnest(booked) WITH ORDINALITY WHERE (ticket).status IS NOT NULL ORDER BY decision_id, ordinality DESC
    ON CONFLICT (id) DO UPDATE SET status = excluded.status, revision = excluded.revision, amount = excluded.amount,
        policy_version = excluded.policy_version, due_at = excluded.due_at, audited = false, record = excluded.record,
        credits = excluded.credits, queue = excluded.queue, needs = excluded.needs;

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
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'budget', g->'budget',
            'balance', concat_ws(
                '/', posting->>'project', '', date_part('epoch', (g->>'starts')::timestamptz)::bigint,
                date_part('epoch', (g->>'ends')::timestamptz)::bigint, g->>'holder'
            ),
            'queue', concat_ws('/', g->>'budget', g->>'holder'), 'needs', given->'held'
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
    TYPES,
    BOOK,
    PREVIOUS_RELEASE,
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
