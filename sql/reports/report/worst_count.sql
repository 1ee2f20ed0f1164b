-- One row: how many rows worst.sql would give with no `top`. Variables: run, below (optional).

select count(*) as cases
from scores_of(getvariable('run'))
where criterion = 'overall'
    and if(getvariable('below') is null, score < 1 or verdict = 'fail', score < getvariable('below'));
