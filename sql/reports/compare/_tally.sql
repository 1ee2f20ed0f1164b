-- Pairs two runs in one pass, into tables that the other files of this folder use.
-- Variables: base, run, cluster (optional).
--
-- A pair is a case that both runs have. Cases that repeat an input cannot be told apart from night to night, so each
-- group of them is one pair, of its means.

-- One row per run and case that is in a group in either run. A group whose cases lie in several slices is split by them.
create or replace temp table grouped as
with both_runs as not materialized (
    select 'base' as side, * from cases_of(getvariable('base'))
    union all
    select 'new', * from cases_of(getvariable('run'))
),

members as (
    select
        side, case_id, group_id, slices,
        min(hash(slices)) over one_run <> max(hash(slices)) over one_run as mixed
    from both_runs
    where group_id in (select group_id from both_runs where group_id <> case_id)
    window one_run as (partition by side, group_id)
)

select
    side,
    hash(case_id) as case_key,
    hash(group_id, if(bool_or(mixed) over (partition by group_id), slices, null), 'group') as pair_key
from members;

-- One row per case or group of a run.
create or replace temp macro questions(run, which) as table
with keyed as not materialized (
    select
        case_id, group_id, question_hash, pair_key,
        file_row_number as position,
        hash(slices) as slices_key,
        case when cluster_of(metadata, input, expected, context) is not null
            then hash(cluster_of(metadata, input, expected, context))
        end as cluster
    from cases_of(run)
    left join (from grouped where side = which) on case_key = hash(case_id)
)

select hash(case_id) as pair_key, question_hash, slices_key, cluster, position from keyed where pair_key is null
union all
select pair_key, bit_xor(distinct question_hash), min(slices_key), coalesce(min(cluster), hash(min(group_id))), min(position)
from keyed
where pair_key is not null
group by pair_key;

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
    coalesce(new.position, base.position)::uinteger as position
from questions(getvariable('run'), 'new') as new
full join questions(getvariable('base'), 'base') as base using (pair_key);

-- One row per combination of slice values.
create or replace temp table pair_slices as
select hash(slices) as slices_key, any_value(slices) as slices
from (select slices from cases_of(getvariable('run')) union all select slices from cases_of(getvariable('base')))
where cardinality(slices) > 0
group by slices_key;

-- One row per case or group, judge and criterion of a run. A group stands on its primary model's rows if it has any.
create or replace temp macro results(run, which) as table
with keyed as not materialized (
    select
        *,
        case verdict when 'invalid' then 2 when 'skipped' then 3 else fallback::int end as rank,
        coalesce(verdict = 'invalid', false)::int as invalid,
        coalesce(error = 'empty_output', false)::int as empty
    from scores_of(run)
    left join (from grouped where side = which) on case_key = hash(case_id)
),

ranked as (
    select *, rank = min(rank) over (partition by pair_key, judge, criterion) as counts
    from keyed
    where pair_key is not null
)

select
    hash(case_id) as pair_key,
    judge, criterion, judge_hash, model, requested_model, rank, score, label, invalid, empty,
    case verdict when 'pass' then 1 when 'fail' then -1 else 0 end as passed,
    file_row_number as position
from keyed
where pair_key is null
union all
select
    pair_key, judge, criterion, min(judge_hash),
    string_agg(distinct model order by model) filter (counts),
    string_agg(distinct requested_model order by requested_model) filter (counts),
    min(rank),
    avg(score) filter (counts),
    min(label) filter (counts),
    sum(invalid)::int,
    sum(empty)::int,
    sign(sum(case verdict when 'pass' then 1 when 'fail' then -1 else 0 end) filter (counts)),
    arg_min(file_row_number, (not counts, score))
from ranked
group by pair_key, judge, criterion;

-- One row per judge, criterion, combination of slice values, cluster, fate and size of change.
-- `cluster` is null for the pairs that stand alone. `ticks` is a difference in 3,600ths, which most scales divide.
create or replace temp table pair_tally as
with pairs as (
    select
        base.judge, base.criterion, slices_key, cluster,
        case
            when change is not null then change::varchar
            when new.rank is null then 'missing'
            when base.rank >= 2 then 'unjudged'
            when new.rank = 2 then 'invalid'
            when new.rank = 3 then 'skipped'
            when base.judge_hash <> new.judge_hash then 'other_judge'
            when base.model is not distinct from new.model then 'paired'
            when base.rank + new.rank = 0 and base.requested_model is distinct from new.requested_model then 'paired'
            else 'other_model'
        end as fate,
        base.rank < 2 as was_judged,
        base.score as base_score,
        new.score - base.score as difference,
        if(base.score is null, base.label, null) as base_label,
        if(new.score is null, new.label, null) as new_label,
        base.invalid as base_invalid, new.invalid as new_invalid, base.empty as base_empty, new.empty as new_empty,
        if(base.passed * new.passed = -1, new.passed, 0) as flip,
        (new.position << 32) + base.position as positions
    from results(getvariable('base'), 'base') as base
    left join results(getvariable('run'), 'new') as new
        on hash(base.pair_key, base.judge, base.criterion) = hash(new.pair_key, new.judge, new.criterion)
    join matched on matched.pair_key = base.pair_key
)

select
    judge, criterion, slices_key, cluster, fate, was_judged, base_label, new_label, flip,
    base_invalid, new_invalid, base_empty, new_empty,
    (difference * 3600)::int as ticks,
    count(*) as pairs,
    sum(base_score) as base_total,
    sum(difference) as total,
    sum(difference * difference) as squares,
    min(positions, getvariable('top')) filter (flip <> 0 and fate = 'paired') as examples
from pairs
group by all;
