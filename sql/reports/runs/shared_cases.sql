-- One row: the share of the cases of `run` that `base` has too, with the same question. Estimated from one case in `one_in`.

with sampled as (
    select case_id, question_hash from cases_of(getvariable('run'))
    where hash(case_id) % coalesce(getvariable('one_in'), 1) = 0
),

earlier as (
    select case_id, question_hash from cases_of(getvariable('base'))
    where hash(case_id) % coalesce(getvariable('one_in'), 1) = 0
)

select avg((earlier.case_id is not null)::int) as share
from sampled
left join earlier on sampled.case_id = earlier.case_id and sampled.question_hash is not distinct from earlier.question_hash;
