-- One row per case whose verdict is not shown to be the expected one, the first `top` of them, with the totals on each.
-- A case fails if any judge's overall fails it. It is `unsettled` if a judge could not decide, or if the mismatch rests
-- on a fallback model. Variables: run, top.

with expectations as (
    select case_id, expected_verdict from cases_of(getvariable('run')) where expected_verdict is not null
),

verdicts as (
    select
        case_id, expected_verdict,
        case
            when bool_or(verdict = 'fail') then 'fail'
            when bool_or(verdict = 'invalid') then 'invalid'
            when bool_or(verdict = 'inconclusive') then 'inconclusive'
            when bool_or(verdict = 'pass') or expected_verdict = 'pass' then 'pass'
            else 'skipped'
        end as got,
        if(got = 'fail', not bool_or(verdict = 'fail' and not fallback), bool_or(fallback)) as by_fallback
    from scores_of(getvariable('run'))
    join expectations using (case_id)
    where criterion = 'overall'
    group by case_id, expected_verdict
),

unmet as materialized (
    select
        case_id, expected_verdict,
        got as verdict,
        if(got in ('pass', 'fail') and not by_fallback, 'mismatch', 'unsettled') as outcome,
        count(*) filter (outcome = 'mismatch') over () as mismatches,
        count(*) filter (outcome = 'unsettled') over () as unsettled
    from verdicts
    where got <> expected_verdict
    order by outcome, case_id
    limit getvariable('top')
),

reasons as (
    select case_id, judge, criterion, reason
    from scores_of(getvariable('run')) as scores
    join unmet using (case_id)
    qualify 1 = row_number() over (
        partition by case_id
        order by scores.verdict is distinct from unmet.verdict, criterion = 'overall', score, judge, criterion
    )
)

select case_id, expected_verdict, verdict, outcome, judge, criterion, reason, mismatches, unsettled
from unmet
left join reasons using (case_id)
order by outcome, case_id;
