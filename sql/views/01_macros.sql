-- One run's rows, without opening any other run's file. `file_row_number` finds a row again cheaply.

create or replace macro run_file(table_name, run) as
getvariable('store') || '/' || table_name || '/' || run || '.parquet';

create or replace macro scores_of(run) as table
select *, file_row_number from read_parquet(run_file('scores', run), hive_partitioning = false);

create or replace macro cases_of(run) as table
select *, file_row_number from read_parquet(run_file('cases', run), hive_partitioning = false);

-- A run need not have a file of votes or calls.
create or replace macro votes_of(run) as table
select * from read_parquet(run_file('votes', '*'), hive_partitioning = false)
where parse_filename(filename) = run || '.parquet';

create or replace macro calls_of(run) as table
select * from read_parquet(run_file('calls', '*'), hive_partitioning = false)
where parse_filename(filename) = run || '.parquet';

-- One end of the 95% interval of a mean of n values with this (population) variance, towards `edge`, the furthest that a
-- value can lie on that side. It mixes in values at the edge until the mean is 1.96 standard errors away, so it has a
-- width even when all values are alike. On zeros and ones it is Wilson's interval; for large n, the normal one.
create or replace macro interval_end(mean, variance, n, edge) as
case when abs(edge - mean) < 1e-12 then mean else mean + (
    (edge - mean) ** 2 - variance
    + sqrt(((edge - mean) ** 2 + variance) ** 2 + 4 * n / 3.841458820694124 * (edge - mean) ** 2 * greatest(variance, 0))
) / (2 * (n / 3.841458820694124 + 1) * (edge - mean)) end;

-- The same for a share of n independent cases.
create or replace macro share_end(share, n, edge) as interval_end(share, share * (1 - share), n, edge);

-- The same for values in clusters, from sums over the clusters of: t, a cluster's total; n, its size; t*t, t*n and n*n.
create or replace macro clustered_end(t, n, tt, tn, nn, edge) as
interval_end(t / nullif(n, 0), (tt - 2 * t / n * tn + (t / n) ** 2 * nn) / nn, n * n / nn, edge);

-- Why two results for one case cannot be compared: 'other_judge', 'other_model', or null if they can. `fallback` is
-- whether a fallback gave either. A cascade may send a case to any of its stages, so that the models asked differ, but a
-- panel that lacks a member is another instrument. The variable `panels` lists the judges that are panels.
create or replace macro unlike(judge, base_hash, new_hash, base_model, new_model, base_asked, new_asked, fallback) as
case
    when base_hash <> new_hash then 'other_judge'
    when base_model is not distinct from new_model then null
    when fallback or base_asked is not distinct from new_asked or list_contains(getvariable('panels'), judge)
        then 'other_model'
end;

-- A case's value in the column that the variable `cluster` names.
create or replace macro cluster_of(metadata, input, expected, context) as
case
    when getvariable('cluster') is null then null
    when getvariable('cluster') = 'input' then input
    when getvariable('cluster') = 'expected' then expected
    when getvariable('cluster') = 'context' then context::varchar
    else metadata ->> ('/' || replace(replace(getvariable('cluster')::varchar, '~', '~0'), '/', '~1'))
end;

-- A large run is read in parts, to bound the memory of a join. Whether a hashed key is in the current one.
create or replace macro in_part(key) as
key % coalesce(getvariable('parts'), 1)::ubigint = coalesce(getvariable('part'), 0)::ubigint;
