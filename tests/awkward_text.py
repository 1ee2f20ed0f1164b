"""Text that means something to HTML, Markdown, XML, a terminal or a spreadsheet, and must stay text in each."""

AWKWARD = [
    "</script><script>window.ran = true</script>",
    '"><img src=x onerror="window.ran = true"> <!-- &amp; ]]>',
    "[link](https://example.invalid/a) ![image](x.png) <https://example.invalid> www.example.invalid",
    "@someone @org/team fixes #12 :tada: a@example.invalid",
    "a | b \\| c \\",
    "`code` ``@x`` **bold** _it_ snake_case ~~gone~~ $1 and $2",
    "# heading",
    "1. item",
    "- item",
    "---",
    "line\n\n# next\r\n| x |\n</details>",
    "[bold red]markup[/] \x1b[2J\x1b]0;title\x07 \x9b31m \x00 \u202egnp.exe",
    "=1+1",
    "{{ 7 * 7 }} {% raw %} ${x}",
]
