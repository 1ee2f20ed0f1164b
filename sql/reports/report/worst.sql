-- One row per case and judge: the `top` lowest, failures first, each with its weakest criterion and the reason for it.
-- Variables: run, top, below (optional: only overall scores under it).

create or replace temp table lowest as
select case_id, judge, verdict, score, file_row_number as position
from scores_of(getvariable('run'))
where criterion = 'overall'
    and if(getvariable('below') is null, score < 1 or verdict = 'fail', score < getvariable('below'))
order by verdict is distinct from 'fail', score, file_row_number
limit getvariable('top');

-- Reasons are the bulk of a run's scores, so their rows are found before any is read.
create or replace temp table weakest as
select case_id, judge, criterion, file_row_number
from scores_of(getvariable('run'))
semi join lowest using (case_id, judge)
qualify 1 = row_number() over (
    partition by case_id, judge order by criterion = 'overall', verdict is distinct from 'fail', score, criterion
);

with reasons as materialized (
    select file_row_number, reason from scores_of(getvariable('run')) semi join weakest using (file_row_number)
),

texts as (
    select case_id, input, output, expected from cases_of(getvariable('run')) semi join lowest using (case_id)
)

select case_id, judge, verdict, score, criterion, reason, input, output, expected
from lowest
left join weakest using (case_id, judge)
left join reasons using (file_row_number)
left join texts using (case_id)
order by verdict is distinct from 'fail', score, position;
