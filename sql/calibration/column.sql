-- One row per case with something in one of the user's columns. Variables: run, column.

select case_id, given
from (
    select
        case_id,
        case getvariable('column')
            when 'expected' then expected
            when 'expected_verdict' then expected_verdict
            else metadata ->> ('/' || replace(replace(getvariable('column'), '~', '~0'), '/', '~1'))
        end as given
    from cases_of(getvariable('run'))
)
where given is not null;
