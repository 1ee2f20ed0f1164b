-- One row per time that a complete run got a tag, the latest first. A tag stands for the run that got it last.

select run_id, suite, unnest(tags) as tag, coalesce(finished_at, started_at) as tagged_at
from runs
where status = 'complete' and case_limit is null
union all
select run_id, suite, tag, accepted_at
from accepted
semi join runs using (run_id)
where tag is not null
order by tagged_at desc, run_id desc;
