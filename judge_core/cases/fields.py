"""A source's columns as a case's fields. Only cells that need parsing pass through Python."""

from collections.abc import Callable, Mapping

import polars as pl

from judge_core.cases import cells
from judge_core.cases.dtypes import as_text, column
from judge_core.cases.formats.records import to_json
from judge_core.cases.roles import plain
from judge_core.errors import UsageError

PASSAGES = pl.List(pl.String)
ANSWER_LISTS = ("ideal", "groundtruths")
VERDICTS = {
    **dict.fromkeys(("pass", "passed", "true", "yes", "y", "1", "1.0"), "pass"),
    **dict.fromkeys(("fail", "failed", "false", "no", "n", "0", "0.0"), "fail"),
}
CHAT = r"""^\s*(\[\s*)?\{\s*["'](role|content|messages)["']"""
NOT_A_JSON_LIST = r"^\s*(\{|\[\s*\{\s*')"


def case_fields(raw: pl.DataFrame, roles: Mapping[str, str], separator: str | None) -> pl.DataFrame:
    """The fields of each row, in the order of FIELDS. `id` is null where the row has none of its own."""

    def text(role: str) -> pl.Series:
        if role not in roles:
            return pl.repeat(None, len(raw), dtype=pl.String, eager=True)
        return raw.select(as_text(column(roles[role]), raw.schema[roles[role]])).to_series()

    messages = _parsed(_unless_blank(text("messages")), NOT_A_JSON_LIST, cells.chat_as_json)
    spoken = {
        "input": _parsed(text("input"), CHAT, cells.input_text),
        "output": _parsed(text("output"), CHAT, cells.output_text),
    }
    if "messages" in roles and not spoken.keys() <= roles.keys():
        pairs = [cells.question_and_answer(cell) for cell in messages]
        for position, role in enumerate(spoken):
            if role not in roles:
                spoken[role] = pl.Series([pair[position] for pair in pairs], dtype=pl.String)
    expected = text("expected")
    if plain(roles.get("expected", "")) in ANSWER_LISTS:
        expected = _parsed(expected, r"^\[", cells.only_answer)
    if "context" in roles and raw.schema[roles["context"]] == PASSAGES:
        context = raw[roles["context"]].list.drop_nulls()
    else:
        context = _passages(_unless_blank(text("context")), separator)
    return pl.DataFrame(
        {
            "id": _unless_blank(text("id")).str.strip_chars(),
            **spoken,
            "expected": expected,
            "context": context,
            "messages": messages,
            "expected_verdict": _verdicts(_unless_blank(text("expected_verdict"))),
        }
    )


def _is_absent(texts: pl.Series) -> bool:
    return texts.null_count() == len(texts)


def _unless_blank(texts: pl.Series) -> pl.Series:
    if _is_absent(texts):
        return texts
    blank = ~texts.str.contains(r"\S")
    return texts.set(blank, None) if blank.any() else texts


def _parsed(texts: pl.Series, pattern: str, parse: Callable[[str], str | None]) -> pl.Series:
    """With `parse` applied to the cells that match."""
    if _is_absent(texts) or (found := texts.str.contains(pattern).arg_true()).is_empty():
        return texts
    return texts.clone().scatter(found, pl.Series([parse(cell) for cell in texts.gather(found)], dtype=pl.String))


def _passages(texts: pl.Series, separator: str | None) -> pl.Series:
    if _is_absent(texts):
        return pl.repeat(None, len(texts), dtype=PASSAGES, eager=True)
    if separator is None and not texts.str.contains(r"^\s*(array\()?\[").any():
        return pl.select(pl.when(texts.is_not_null()).then(pl.concat_list(pl.lit(texts)))).to_series()
    return _parsed(texts, "", lambda cell: to_json(cells.passages(cell, separator))).str.json_decode(PASSAGES)


def _verdicts(texts: pl.Series) -> pl.Series:
    if _is_absent(texts):
        return texts
    verdicts = texts.str.strip_chars().str.to_lowercase().replace_strict(VERDICTS, default=None, return_dtype=pl.String)
    if len(unknown := texts.filter(verdicts.is_null()).drop_nulls()):
        raise UsageError(f"An expected verdict is {unknown[0][:60]!r}. Write pass or fail, or leave the cell empty.")
    return verdicts
