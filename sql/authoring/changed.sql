-- One row per case whose overall outcome differs between two judges of one run, the largest change first.
-- Variables: run, old_judge, new_judge, top.

with results as (
    select case_id, judge, coalesce(verdict, label, 'none') as outcome, score, reason
    from scores_of(getvariable('run'))
    where criterion = 'overall' and coalesce(verdict, '') not in ('skipped', 'invalid') and not fallback
),

changed as (
    select
        case_id,
        o.outcome as old_verdict, n.outcome as new_verdict,
        o.score as old_score, n.score as new_score,
        o.reason as old_reason, n.reason as new_reason
    from (from results where judge = getvariable('old_judge')) as o
    join (from results where judge = getvariable('new_judge')) as n using (case_id)
    where o.outcome <> n.outcome
    order by abs(n.score - o.score) desc nulls last, case_id
    limit getvariable('top')
)

select changed.*, input, output
from changed
join cases_of(getvariable('run')) using (case_id)
order by abs(new_score - old_score) desc nulls last, case_id;
