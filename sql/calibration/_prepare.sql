-- Sets up the other files here. Variables: run, judge, criterion, and optionally vote (such as stage=cheap).

-- One row per case that the criterion was judged on: its score row or, with `vote`, that vote.
create or replace temp view judged as
select case_id, verdict, score, value, label, reason, confidence
from (
    select * from scores_of(getvariable('run')) where getvariable('vote') is null
    union all by name
    select * from votes_of(getvariable('run')) where vote = getvariable('vote')
)
where judge = getvariable('judge')
    and criterion = getvariable('criterion')
    and coalesce(verdict, '') not in ('invalid', 'skipped');

-- A sheet's key ties a label to a case and to the text that was labelled, in a form that no spreadsheet rewrites.
create or replace temp macro case_key(case_id) as 'k' || md5(case_id)[:16];

create or replace temp macro text_key(input, output, context, messages, metadata) as md5(json_array(
    input, output, context, messages,
    [metadata ->> ('/' || replace(replace(name, '~', '~0'), '/', '~1')) for name in getvariable('shown')::varchar[]]
)::varchar)[:8];
