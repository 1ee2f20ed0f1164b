-- One row per column of the user's in a run's cases. Variables: run.

select unnest(json_keys(metadata)) as name from (select metadata from cases_of(getvariable('run')) limit 1);
