-- One row per case: how it stands over all judges, and its position in the page, those that need a look first.
-- Reads the view `marks` (marks.sql). Text is kept whole up to `text_limit` characters a field, and once the cases
-- before it have used up `text_budget`, only its start.

with judged as (
    select
        case_id,
        ['fail', 'invalid', 'inconclusive', 'pass', 'skipped'] as verdicts,
        min(list_position(verdicts, verdict)) filter (criterion = 'overall') as verdict_rank,
        avg(score) filter (criterion = 'overall') as mean_score,
        avg(change) filter (criterion = 'overall') as mean_change,
        ['worse', 'lost', 'edited', 'better', 'changed', 'same', 'unlike', 'added', 'removed'] as shifts,
        -- A case's direction is that of its mean, unless a judge now fails it. Moves that cancel out are a change.
        least(
            min(list_position(shifts, if(shift in ('worse', 'better'), 'changed', shift))),
            list_position(shifts, case
                when bool_or(criterion = 'overall' and shift = 'worse' and verdict = 'fail' and base_verdict = 'pass')
                    or mean_change < -1e-9 then 'worse'
                when mean_change > 1e-9 then 'better'
            end)
        ) as shift_rank,
        sum(strlen(concat(reason, base_reason, detail))) as reason_size
    from marks
    group by case_id
),

sizes as (
    select
        case_id,
        sum(list_sum(list_transform(
            [input, output, expected, array_to_string(context, ''), messages, metadata],
            lambda text: least(coalesce(strlen(text), 0), getvariable('text_limit'))
        ))) as case_size
    from (from cases_of(getvariable('run')) union all from cases_of(getvariable('base')))
    group by case_id
)

select
    row_number() over listing - 1 as position,
    case_id,
    verdicts[verdict_rank] as verdict,
    mean_score as score,
    shifts[shift_rank] as shift,
    mean_change as change,
    if(
        sum(case_size + reason_size) over listing <= getvariable('text_budget'),
        getvariable('text_limit'), getvariable('short_text_limit')
    ) as text_limit
from judged
join sizes using (case_id)
window listing as (order by shift_rank, mean_change, verdict_rank, mean_score, case_id rows unbounded preceding)
