-- Functions that conditions and filters can call. `messages` is JSON text in OpenAI's form.

create macro exact_match(answer, wanted) as
    lower(trim(regexp_replace(answer, '\s+', ' ', 'g'))) = lower(trim(regexp_replace(wanted, '\s+', ' ', 'g')));

create macro matches(answer, pattern) as regexp_matches(answer, pattern);

create macro turns(messages) as
    len(list_filter(json_extract_string(messages, '$[*].role'), lambda role: role = 'user'));

create macro tools_called(messages) as json_extract_string(messages, '$[*].tool_calls[*].function.name');

create macro tool_called(messages) as len(tools_called(messages)) > 0,
    (messages, tool) as list_contains(tools_called(messages), tool);

-- A tool's result is a failure if it is flagged as one, starts like an error, or is an object with an error in it.
create macro is_failed_result(message) as
    (message ->> 'role') = 'tool' and (
        coalesce((message ->> 'is_error') = 'true' or (message ->> 'status') = 'error', false)
        or regexp_matches(
            coalesce(message ->> '$.content[0].text', message ->> 'content', ''),
            '^\s*(\w*(error|exception)\b|traceback\b|\{\s*"error"\s*:\s*(true|\{|"[^"]))',
            'i'
        )
    );

create macro tool_failed(messages) as
    len(list_filter(json_extract(messages, '$[*]'), lambda message: is_failed_result(message))) > 0;
