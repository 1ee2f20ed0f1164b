-- One row per judge that applied to a case of `run`: the share of those cases that were judged, and the share that the
-- primary model judged.

select
    judge,
    avg((verdict is distinct from 'invalid')::int) as coverage,
    avg((verdict is distinct from 'invalid' and not fallback)::int) as by_primary
from scores_of(getvariable('run'))
where criterion = 'overall' and verdict is distinct from 'skipped'
group by judge
order by judge;
