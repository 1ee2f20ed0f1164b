-- One row per case: how it stands over all judges, and its position in the page, those that need a look first.
-- Reads the view `marks` (marks.sql). Text is kept whole up to `text_limit` characters a field, and once the cases
-- before it have used up `text_budget`, only its start.

with judged as (
    select
        case_id,
        ['fail', 'invalid', 'inconclusive', 'pass', 'skipped'] as verdicts,
        ['worse', 'lost', 'edited', 'better', 'changed', 'same', 'unlike', 'added', 'removed'] as shifts,
        min(list_position(verdicts, verdict)) filter (criterion = 'overall') as verdict_rank,
        -- A criterion that moved while every judge's overall stood still is a change, neither better nor worse.
        min(list_position(shifts, if(criterion != 'overall' and shift in ('worse', 'better'), 'changed', shift)))
            as shift_rank,
        avg(score) filter (criterion = 'overall') as score,
        avg(change) filter (criterion = 'overall') as change,
        sum(coalesce(strlen(reason), 0) + coalesce(strlen(base_reason), 0)) as reason_size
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
    score,
    shifts[shift_rank] as shift,
    change,
    if(
        sum(case_size + reason_size) over listing <= getvariable('text_budget'),
        getvariable('text_limit'), getvariable('short_text_limit')
    ) as text_limit
from judged
join sizes using (case_id)
window listing as (order by shift_rank, change, verdict_rank, score, case_id rows unbounded preceding)
