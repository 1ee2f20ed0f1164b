-- One row per judge: invalid results among the cases that both runs have. After _tally.sql.

select
    judge,
    sum(pairs * base_invalid)::bigint as base,
    sum(pairs * new_invalid)::bigint as new,
    sum(pairs * greatest(new_invalid - base_invalid, 0))::bigint as became,
    sum(pairs * greatest(base_invalid - new_invalid, 0))::bigint as ceased
from pair_tally
where criterion = 'overall' and new_invalid is not null
group by judge
order by judge;
