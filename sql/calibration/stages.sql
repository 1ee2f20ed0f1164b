-- One row per case that a cascade's cheap stage was given. `agrees` is null unless both stages' own models answered.
-- Variables: run, judge.

with stages as (
    select * from votes_of(getvariable('run')) where judge = getvariable('judge') and criterion = 'overall'
)

select
    case_id,
    cheap.detail ->> 'answer' as answer,
    (cheap.detail ->> 'confidence')::double as confidence,
    (cheap.detail ->> 'agrees')::boolean as agrees,
    cheap.error,
    full_judge.case_id is not null as asked_both
from (from stages where vote = 'stage=cheap') as cheap
left join (from stages where vote = 'stage=full') as full_judge using (case_id)
order by md5(case_id);
