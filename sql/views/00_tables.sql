-- The stored tables. The variable `store` holds the store's path.

create or replace view scores as
select * from read_parquet(getvariable('store') || '/scores/*.parquet', hive_partitioning = false);

create or replace view votes as
select * from read_parquet(getvariable('store') || '/votes/*.parquet', hive_partitioning = false);

create or replace view cases as
select * from read_parquet(getvariable('store') || '/cases/*.parquet', hive_partitioning = false);

create or replace view calls as
select * from read_parquet(getvariable('store') || '/calls/*.parquet', hive_partitioning = false);

create or replace view accepted as
select * from read_parquet(getvariable('store') || '/accepted/*.parquet', hive_partitioning = false);

create or replace view calibrations as
select * from read_parquet(getvariable('store') || '/calibrations/*.parquet', hive_partitioning = false);

create or replace view thresholds as
select * from read_parquet(getvariable('store') || '/thresholds/*.parquet', hive_partitioning = false);

create or replace view actions as
select * from read_parquet(getvariable('store') || '/actions/*.parquet', hive_partitioning = false);

-- One row per run: its final record or, until it has one, the record of its start.
create or replace view runs as
with finished as (
    select * from read_parquet(getvariable('store') || '/runs/*.parquet', hive_partitioning = false)
)

select * from finished
union all
select * from read_parquet(getvariable('store') || '/starts/*.parquet', hive_partitioning = false)
anti join finished using (run_id);
