-- One row per model that a judge called in a run: its cost for a case, null if unknown. Variables: run, judge.

select requested_model, if(count(cost) = count(*), sum(cost) / count(distinct case_id), null) as cost
from calls_of(getvariable('run'))
where judge = getvariable('judge')
group by requested_model;
