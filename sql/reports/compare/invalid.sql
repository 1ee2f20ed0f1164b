-- One row per judge: invalid results and empty outputs among the cases that both runs have. After _tally.sql.

select
    judge,
    sum(pairs * base_invalid)::bigint as base_invalid,
    sum(pairs * new_invalid)::bigint as new_invalid,
    sum(pairs * greatest(new_invalid - base_invalid, 0))::bigint as became_invalid,
    sum(pairs * greatest(base_invalid - new_invalid, 0))::bigint as became_valid,
    sum(pairs * base_empty)::bigint as base_empty,
    sum(pairs * new_empty)::bigint as new_empty,
    sum(pairs * greatest(new_empty - base_empty, 0))::bigint as became_empty,
    sum(pairs * greatest(base_empty - new_empty, 0))::bigint as became_filled
from pair_tally
where criterion = 'overall' and pair_tally.new_invalid is not null
group by judge
order by judge;
