-- One row per run, the oldest first. `newer` counts its suite's later complete runs, leaving out --limit trials.

select
    run_id, suite, started_at, status, cases, case_limit, dataset, work_id,
    coalesce(finished_at, started_at) as ended_at,
    (config -> 'incremental') is not null as is_incremental,
    count(*) filter (status = 'complete' and case_limit is null) over (
        partition by suite order by ended_at desc, run_id desc rows between unbounded preceding and 1 preceding
    ) as newer
from runs
order by ended_at, run_id;
