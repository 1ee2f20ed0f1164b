-- One row per judge, criterion and setting: what a floor rests on. That is the primary model's rows, less the cases that
-- are expected to fail. `unknown` counts the invalid and fallback rows. After _tally.sql.

with sums as (
    select
        judge, criterion,
        sum(if(fallback, 0, scored)) as scored,
        sum(if(fallback, 0, total)) as total,
        sum(if(not fallback and has_sides and verdict in ('pass', 'fail', 'inconclusive'), cases, 0)) as with_verdict,
        sum(if(not fallback and verdict = 'pass', cases, 0)) as passed,
        sum(if(verdict = 'invalid', cases, 0))::bigint as invalid,
        sum(if(fallback or verdict = 'invalid', cases, 0))::bigint as unknown,
        sum(if(not fallback and verdict is distinct from 'invalid', cases, 0))::bigint as judged
    from run_tally
    join run_criteria using (judge, criterion)
    where not meant_to_fail and verdict is distinct from 'skipped'
    group by judge, criterion
)

select judge, criterion, 'min_score' as setting, scored::bigint as n, coalesce(total, 0) as total, judged, invalid, unknown
from sums
union all
select judge, criterion, 'min_pass_rate', with_verdict::bigint, passed, judged, invalid, unknown
from sums;
