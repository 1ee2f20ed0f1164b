-- Sets up the comparison of two runs. Then _tally.sql fills the two empty tables at the end, for the other files here.
-- Variables: base, run, cluster (optional).
--
-- A pair is a case that both runs have. Cases that repeat an input cannot be told apart from night to night, so each
-- group of them is one pair, of its means.

create or replace temp view both_runs as
select 'base' as side, * from cases_of(getvariable('base'))
union all
select 'new', * from cases_of(getvariable('run'));

-- One row per combination of slice values.
create or replace temp table pair_slices as
select hash(slices) as slices_key, any_value(slices) as slices from both_runs group by slices_key;

-- One row per group that has a repeat in either run.
create or replace temp table repeated as
select distinct group_id from both_runs where group_id <> case_id;

-- One row per run and case of those groups. A group whose cases lie in several slices is split by them.
create or replace temp table grouped as
with members as (
    select
        side, case_id, group_id,
        hash(slices) as slices_key,
        min(slices_key) over one_run <> max(slices_key) over one_run as mixed
    from both_runs
    semi join repeated using (group_id)
    window one_run as (partition by side, group_id)
)

select
    side,
    hash(case_id) as case_key,
    hash(group_id, if(bool_or(mixed) over (partition by group_id), slices_key, 0), 'group') as group_key
from members;

-- One row per case or group of a run, in the current part. Groups all go in the first part.
create or replace temp macro questions(run, which) as table
with described as not materialized (
    select
        group_id, question_hash,
        hash(case_id) as case_key,
        hash(slices) as slices_key,
        case when cluster_of(metadata, input, expected, context) is not null
            then hash(cluster_of(metadata, input, expected, context))
        end as cluster,
        file_row_number::uinteger as position
    from cases_of(run)
)

select case_key as pair_key, question_hash, slices_key, cluster, position
from described
anti join (from grouped where side = which) using (case_key)
where in_part(case_key)
union all
select
    group_key, bit_xor(distinct question_hash), min(slices_key), coalesce(min(cluster), hash(min(group_id))),
    min(position)
from described
join (from grouped where side = which and in_part(0)) using (case_key)
group by group_key;

-- Enough to tell a few models apart, in half the memory.
create or replace temp macro short_hash(name) as (hash(name) >> 32)::uinteger;

-- One row per case or group, judge and criterion of a run, in the current part. `rank` is 0 for the primary model's
-- result, 1 for a fallback's, 2 for invalid and 3 for skipped. A group stands on its rows of the best rank.
create or replace temp macro results(run, which) as table
with described as not materialized (
    select
        judge, criterion, judge_hash, model, requested_model, score,
        hash(case_id) as case_key,
        if(score is null, label, null) as label,
        case verdict when 'invalid' then 2 when 'skipped' then 3 else fallback::tinyint end::tinyint as rank,
        case verdict when 'pass' then 1 when 'fail' then -1 else 0 end::tinyint as passed,
        (rank = 2)::int as invalid,
        file_row_number::uinteger as position
    from scores_of(run)
),

members as (
    select *, rank = min(rank) over (partition by group_key, judge, criterion) as counts
    from described
    join (from grouped where side = which and in_part(0)) using (case_key)
)

select
    case_key as pair_key, judge, criterion,
    short_hash(judge_hash) as judge_key, short_hash(model) as model_key, short_hash(requested_model) as requested_key,
    rank, score, label, passed, invalid, position
from described
anti join (from grouped where side = which) using (case_key)
where in_part(case_key)
union all
select
    group_key, judge, criterion,
    short_hash(min(judge_hash)),
    bit_xor(distinct short_hash(model)) filter (counts),
    bit_xor(distinct short_hash(requested_model)) filter (counts),
    min(rank),
    avg(score) filter (counts),
    min(label) filter (counts),
    sign(sum(passed) filter (counts)),
    sum(invalid)::int,
    arg_min(position, (not counts, score))
from members
group by group_key, judge, criterion;

-- One row per part and kind of change to the dataset, with the first `top` row numbers.
create or replace temp table case_changes (change varchar, cases bigint, positions uinteger[]);

-- One row per part, judge, criterion, combination of slice values, cluster, fate and size of change. `cluster` is null
-- for the pairs that stand alone. `ticks` is a difference in 3,600ths, which most scales divide. `flip` is -1 from pass
-- to fail and 1 back; `examples` holds the row numbers of such pairs, the new run's in the upper 32 bits. `comparable`
-- marks what should have been compared: not what the baseline skipped, nor what neither run could judge.
create or replace temp table pair_tally (
    judge varchar, criterion varchar, slices_key ubigint, cluster ubigint, fate varchar, comparable boolean,
    new_fallback boolean, base_label varchar, new_label varchar, base_invalid int, new_invalid int,
    flip tinyint, ticks int, pairs bigint, base_total double, total double, squares double, examples bigint[]
);
