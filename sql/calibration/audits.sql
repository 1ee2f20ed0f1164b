-- One row per cascade: how many cases its cheap stage settled, and what the audit of those found. Variables: run.

with counts as (
    select
        judge,
        count(*) as cases,
        count(*) filter ((detail ->> 'accepted')::boolean) as accepted,
        count(detail ->> 'agrees') filter ((detail ->> 'accepted')::boolean) as audited,
        count(*) filter ((detail ->> 'accepted')::boolean and not (detail ->> 'agrees')::boolean) as disagreed
    from votes_of(getvariable('run'))
    where vote = 'stage=cheap' and criterion = 'overall'
    group by judge
),

rates as (
    select *, accepted / cases as accepted_share, disagreed / nullif(audited, 0) as rate from counts
)

select
    * exclude (rate),
    accepted_share * rate as disagreement,
    accepted_share * share_end(rate, audited, 0) as disagreement_low,
    accepted_share * share_end(rate, audited, 1) as disagreement_high
from rates
order by judge;
