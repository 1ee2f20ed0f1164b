-- Text cut to `size` characters, with a mark where it was.
create or replace temp macro shortened(text, size) as
if(length(text) > size, left(text, size) || getvariable('cut_mark'), text);

-- A case's value in the column with this name.
create or replace temp macro column_of(name, output, expected, metadata) as
case name
    when 'output' then output
    when 'expected' then expected
    else metadata ->> ('/' || replace(replace(name::varchar, '~', '~0'), '/', '~1'))
end;

-- A list of passages as one text, each under its number.
create or replace temp macro passages(context) as
nullif(array_to_string(list_transform(context, lambda passage, n: '[' || n || '] ' || passage), e'\n\n'), '')
