-- Pairs the cases of one part, which by default is all of them, and adds them to the tables of _prepare.sql.
-- Variables: top, and optionally parts, part (from 0) and panels (a list of the judges that are panels).

-- One row per case or group of either run.
create or replace temp table matched as
select
    pair_key,
    case
        when base.pair_key is null then 'added'
        when new.pair_key is null then 'removed'
        when base.question_hash is distinct from new.question_hash then 'edited'
    end::enum('added', 'removed', 'edited') as change,
    coalesce(new.slices_key, base.slices_key) as slices_key,
    new.cluster,
    coalesce(new.position, base.position) as position
from questions(getvariable('run'), 'new') as new
full join questions(getvariable('base'), 'base') as base using (pair_key);

insert into case_changes
select change, count(*), min(position, getvariable('top')) from matched where change is not null group by change;

insert into pair_tally by name
with pairs as (
    select
        base.judge, base.criterion, slices_key, cluster,
        case
            when change = 'removed' then 'removed'
            when change = 'edited' then 'edited'
            when new.rank is null then 'missing'
            when base.rank >= 2 then if(new.rank < 2, 'was_unjudged', 'never_judged')
            when new.rank = 2 then 'invalid'
            when new.rank = 3 then 'skipped'
            else coalesce(unlike(
                base.judge, base.judge_key, new.judge_key, base.model_key, new.model_key,
                base.requested_key, new.requested_key, base.rank + new.rank > 0
            ), 'paired')
        end as fate,
        base.rank < 2 or (base.rank = 2 and fate = 'was_unjudged') as comparable,
        new.rank = 1 as new_fallback,
        base.label as base_label, new.label as new_label,
        base.invalid as base_invalid, new.invalid as new_invalid,
        if(base.passed * new.passed = -1, new.passed, 0) as flip,
        base.score as base_score,
        new.score - base.score as difference,
        (new.position::bigint << 32) + base.position as positions
    from results(getvariable('base'), 'base') as base
    left join results(getvariable('run'), 'new') as new
        on hash(base.pair_key, base.judge, base.criterion) = hash(new.pair_key, new.judge, new.criterion)
    join matched on matched.pair_key = base.pair_key
)

select
    * exclude (base_score, difference, positions),
    (difference * 3600)::int as ticks,
    count(*) as pairs,
    sum(base_score) as base_total,
    sum(difference) as total,
    sum(difference * difference) as squares,
    min(positions, getvariable('top')) filter (flip <> 0 and fate = 'paired') as examples
from pairs
group by all;

drop table matched;
