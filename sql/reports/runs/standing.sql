-- One row per run, the best claim to be `previous` first. `good_since` is when it passed or was last accepted, and null
-- for a run that cannot be `previous`.

with acceptances as (
    select run_id, max(accepted_at) as accepted_at from accepted group by run_id
)

select
    run_id, suite, status, dataset, cases, case_limit, started_at,
    coalesce(finished_at, started_at) as finished_at,
    accepted_at is not null as accepted,
    case when status = 'complete' and case_limit is null then
        coalesce(accepted_at, case when verdict = 'pass' then coalesce(finished_at, started_at) end)
    end as good_since
from runs
left join acceptances using (run_id)
order by good_since desc nulls last, run_id desc;
