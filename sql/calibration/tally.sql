-- One row per verdict and label that the judge gave, over the whole run. After _prepare.sql.

select
    verdict, label,
    count(*) as cases,
    count(score) as scored,
    coalesce(sum(score), 0) as total,
    coalesce(sum(score * score), 0) as squares
from judged
group by all
order by all;
