-- One row: which of the optional parts of a report have anything to say. Variables: run, cluster (optional).

select
    count(expected_verdict) as expectations,
    count(cluster_of(metadata, input, expected, context)) as clustered,
    (select count(*) from votes_of(getvariable('run'))) as votes
from cases_of(getvariable('run'));
