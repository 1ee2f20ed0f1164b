-- One row per run, the newest first. Variables: suite and top, both optional. A cost is null where it is unknown.

with acceptances as (
    select run_id, list(tag) filter (tag is not null) as tags from accepted group by run_id
),

spending as (
    select run_id, count(*) as calls, case when count(cost) = count(*) then sum(cost) end as cost
    from calls
    group by run_id
)

select
    run_id, suite, started_at, status, verdict,
    acceptances.run_id is not null as accepted,
    cases, case_limit, baseline,
    list_sort(list_distinct(runs.tags || coalesce(acceptances.tags, []))) as tags,
    round(epoch(finished_at - started_at), 1) as seconds,
    case when status = 'complete' then coalesce(calls, 0) end as calls,
    case when status = 'complete' then if(calls is null, 0, cost) end as cost,
    dataset, git_commit, note
from runs
left join acceptances using (run_id)
left join spending using (run_id)
where suite = coalesce(getvariable('suite'), suite)
order by started_at desc, run_id desc
limit getvariable('top');
