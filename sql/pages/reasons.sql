-- One row per mark (marks.sql) of the cases in the table `listed`. `measure` numbers the page's judges and criteria.

select
    position,
    measure,
    marks.* exclude (case_id, judge, criterion) replace (
        shortened(reason, text_limit) as reason,
        shortened(detail, text_limit) as detail,
        shortened(base_reason, text_limit) as base_reason
    )
from marks
join listed using (case_id)
join measures using (judge, criterion)
order by position, measure
