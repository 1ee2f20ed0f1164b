-- One row per case in the table `listed` (the first rows of standings.sql), with its text in runs `run` and `base`.
-- The baseline's input and context are given only where they differ. `column_a` and `column_b` name the outputs
-- that a pairwise judge compared, if one did.

with sides as (
    select
        position,
        case_id,
        text_limit,
        coalesce(n.slices, b.slices) as slices,
        coalesce(n.input, b.input) as input,
        if(n.input != b.input, b.input, null) as base_input,
        n.output,
        b.output as base_output,
        column_of(getvariable('column_a'), n.output, n.expected, n.metadata) as output_a,
        column_of(getvariable('column_b'), n.output, n.expected, n.metadata) as output_b,
        if(n.run_id is null, b.expected, n.expected) as expected,
        passages(n.context) as context,
        passages(nullif(b.context, n.context)) as base_context,
        coalesce(b.context = n.context, false) as same_context,
        coalesce(n.messages, b.messages) as messages,
        coalesce(n.metadata, b.metadata) as metadata
    from listed
    left join cases_of(getvariable('run')) as n using (case_id)
    left join cases_of(getvariable('base')) as b using (case_id)
)

select
    position,
    case_id,
    slices,
    same_context,
    array_to_string(map_values(slices), ' · ') as slice_values,
    shortened(columns('^(base_)?(input|output|output_a|output_b|expected|context|messages|metadata)$'), text_limit) as '\0'
from sides
order by position
