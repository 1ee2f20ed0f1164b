-- One row per judge, criterion and slice value of the baseline; `slice` is null for the whole run. After _tally.sql.
-- `changes` and `counts` are the histogram of the clusters' total differences, in ticks, that the paired test takes.

with sliced as (
    select pair_tally.*, null::varchar as slice, null::varchar as slice_value from pair_tally
    union all
    select pair_tally.*, unnest(map_keys(slices)), unnest(map_values(slices))
    from pair_tally
    join pair_slices using (slices_key)
),

fates as (
    select
        judge, criterion, slice, slice_value,
        sum(pairs) as base_cases,
        sum(if(fate = 'paired', pairs, 0)) as paired,
        sum(if(fate = 'removed', pairs, 0)) as removed,
        sum(if(fate = 'edited', pairs, 0)) as edited,
        sum(if(fate = 'was_unjudged', pairs, 0)) as was_invalid,
        sum(if(fate = 'invalid', pairs, 0)) as now_invalid,
        sum(if(fate in ('skipped', 'missing'), pairs, 0)) as now_skipped,
        sum(if(fate = 'other_judge', pairs, 0)) as other_judge,
        sum(if(fate = 'other_model', pairs, 0)) as other_model,
        sum(if(fate = 'other_model' and new_fallback, pairs, 0)) as of_which_fallback,
        sum(if(fate = 'paired' and ticks < 0, pairs, 0)) as fell,
        sum(if(fate = 'paired' and ticks > 0, pairs, 0)) as rose,
        sum(if(fate = 'paired' and flip < 0, pairs, 0)) as newly_failing,
        sum(if(fate = 'paired' and flip > 0, pairs, 0)) as newly_passing
    from sliced
    where comparable
    group by judge, criterion, slice, slice_value
),

-- A row is one cluster, or all the lone pairs that changed by the same amount.
clusters as (
    select
        judge, criterion, slice, slice_value,
        cluster is null as alone,
        if(alone, any_value(ticks), sum(ticks * pairs))::bigint as change,
        if(alone, sum(pairs), 1)::bigint as copies,
        sum(pairs)::double as n,
        sum(total) as t,
        sum(squares) as squares,
        sum(base_total) as base_total,
        max(abs(ticks)) as largest
    from sliced
    where fate = 'paired' and ticks is not null
    group by judge, criterion, slice, slice_value, cluster, if(cluster is null, ticks, 0)
),

histogram as (
    select
        judge, criterion, slice, slice_value, change,
        sum(copies)::bigint as copies,
        sum(columns(['n', 't', 'base_total'])),
        sum(if(alone, squares, t * t)) as tt,
        sum(if(alone, t, t * n)) as tn,
        sum(if(alone, n, n * n)) as nn,
        max(largest) as largest
    from clusters
    group by judge, criterion, slice, slice_value, change
),

sums as (
    select
        judge, criterion, slice, slice_value,
        sum(copies)::bigint as clusters,
        sum(columns(['n', 't', 'base_total', 'tt', 'tn', 'nn'])),
        -- Unseen differences are taken to be no larger than the largest seen, or anything if none was.
        coalesce(nullif(max(largest), 0) / 3600, 1) as edge,
        list(change order by change) filter (change <> 0) as changes,
        list(copies order by change) filter (change <> 0) as counts
    from histogram
    group by judge, criterion, slice, slice_value
)

select
    fates.judge, fates.criterion, fates.slice, fates.slice_value,
    -- Rounded, since the last bits of a sum depend on the order in which it was added up.
    round(base_total / n, 12) as base_mean,
    round((base_total + t) / n, 12) as new_mean,
    round(t / n, 12) + 0 as difference,
    clustered_end(t, n, tt, tn, nn, -edge) as difference_low,
    clustered_end(t, n, tt, tn, nn, edge) as difference_high,
    sqrt(greatest(tt - 2 * t / n * tn + (t / n) ** 2 * nn, 0)) / n as standard_error,
    clusters,
    columns(fates.* exclude (judge, criterion, slice, slice_value))::bigint,
    edge, changes, counts
from fates
left join sums
    on fates.judge = sums.judge and fates.criterion = sums.criterion
    and fates.slice is not distinct from sums.slice and fates.slice_value is not distinct from sums.slice_value
order by fates.judge, fates.criterion <> 'overall', fates.criterion, fates.slice nulls first, fates.slice_value;
