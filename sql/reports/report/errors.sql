-- One row per judge and kind of error that left cases invalid, with an example. Variables: run.

select
    judge, error,
    count(*) as cases,
    arg_min(case_id, file_row_number) as example_case,
    arg_min(reason, file_row_number) as example_reason
from scores_of(getvariable('run'))
where verdict = 'invalid' and criterion = 'overall'
group by judge, error
order by cases desc, judge, error;
