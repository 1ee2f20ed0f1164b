-- Reads a run once, into small tables that the other files of this folder use. Variables: run, cluster (optional).

-- One row per combination of slice values.
create or replace temp table run_slices as
select hash(slices) as slices_key, any_value(slices) as slices
from cases_of(getvariable('run'))
where cardinality(slices) > 0
group by slices_key;

-- One row per judge, criterion, combination of slice values, cluster and kind of result.
-- `cluster` is null for the cases that stand alone, which are most.
create or replace temp table run_tally as
with repeated as (
    select distinct hash(group_id) as group_key from cases_of(getvariable('run')) where group_id <> case_id
),

traits as (
    select
        hash(case_id) as case_key,
        case when cardinality(slices) > 0 then hash(slices) end as slices_key,
        case
            when cluster_of(metadata, input, expected, context) is not null
            then hash(cluster_of(metadata, input, expected, context), 'cluster')
            else group_key
        end as cluster,
        expected_verdict = 'fail' as meant_to_fail
    from cases_of(getvariable('run'))
    left join repeated on group_key = hash(group_id)
    where slices_key is not null or cluster is not null or meant_to_fail
)

select
    judge, criterion, slices_key, cluster, verdict, fallback,
    coalesce(meant_to_fail, false) as meant_to_fail,
    count(*) as cases,
    count(score) as scored,
    sum(score) as total,
    sum(score * score) as squares
from scores_of(getvariable('run'))
left join traits on case_key = hash(case_id)
group by all;
