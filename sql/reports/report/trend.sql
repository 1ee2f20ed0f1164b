-- One row per run, judge and criterion, on the primary model's rows. Variables: runs, a list of run ids.

with sums as (
    select
        run_id, judge, criterion,
        any_value(judge_hash) as judge_hash,
        count(score) as scored,
        avg(score) as mean,
        avg(score * score) - mean * mean as variance,
        count(*) filter (verdict in ('pass', 'fail', 'inconclusive')) as with_verdict,
        count(*) filter (verdict = 'pass') / nullif(with_verdict, 0) as pass_rate
    from read_parquet([run_file('scores', run) for run in getvariable('runs')], hive_partitioning = false)
    where not fallback
    group by run_id, judge, criterion
)

select
    run_id, judge, criterion, judge_hash, scored,
    mean,
    interval_end(mean, variance, scored, 0) as mean_low,
    interval_end(mean, variance, scored, 1) as mean_high,
    pass_rate,
    share_end(pass_rate, with_verdict, 0) as pass_rate_low,
    share_end(pass_rate, with_verdict, 1) as pass_rate_high
from sums
where scored > 0
order by judge, criterion <> 'overall', criterion, list_position(getvariable('runs'), run_id);
