"""What labels mean: pass or fail, the judge's named choices, or ratings."""

from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

import polars as pl

from judge_core.calibration.subject import Subject
from judge_core.cases.roles import listed
from judge_core.errors import UsageError
from judge_core.judges.criteria import Criterion, Range
from judge_core.judges.rows import FAIL, PASS
from judge_core.suite.load import explained

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "pass", "passed", "1"), PASS)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "fail", "failed", "0"), FAIL)
_PAIRWISE = {"a": 1.0, "b": 0.0, "tie": 0.5}
# Ratings of which no more than this share lie off the judge's scale are slips, rather than another scale.
_SLIPS = 0.1

_given = pl.col("given").str.normalize("NFKC").str.strip_prefix("'")  # a spreadsheet's mark of text
_number = _given.str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2").cast(pl.Float64, strict=False)
_word = _given.str.to_lowercase().str.strip_chars_end(".!").str.replace(r"^(-?\d+)\.0+$", "$1")


@dataclass(frozen=True)
class Terms:
    kind: Literal["verdicts", "choices", "ratings"]
    choices: dict[str, float | None]
    """For verdicts and choices: each one, with its score if it has one."""
    scale: Range | None = None
    """For ratings: their scale. None if it is not the judge's and was not given."""

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds `judge_says` and `human`, each side's answer as text, and the label as a number, `human_value`."""
        if self.kind == "ratings":
            value: pl.Expr = pl.when(_number.is_finite()).then(_number)
            if scale := self.scale:
                value = pl.when(value.is_between(scale.low, scale.high)).then(value)
                says, human = (
                    _level(scale.low + pl.col("score") * (scale.high - scale.low), scale),
                    _level(value, scale),
                )
            else:
                says, human = pl.lit(None, pl.String), _written(value)
        else:
            if self.kind == "verdicts":
                says, human = pl.col("verdict"), _word.replace_strict(_TRUTH, default=None)
            else:
                says = pl.coalesce("label", "verdict")
                words = {normalize("NFKC", choice).strip().lower(): choice for choice in self.choices}
                human = pl.coalesce(
                    it.replace_strict(words, default=None, return_dtype=pl.String)
                    for it in (_given.str.to_lowercase(), _word)
                )
            value = human.replace_strict(self.choices, default=None, return_dtype=pl.Float64)
        return rows.with_columns(judge_says=says, human=human, human_value=value)

    @property
    def expected(self) -> str:
        if self.kind == "ratings":
            span = f" from {self.scale.low:g} to {self.scale.high:g}" if self.scale else ""
            return f"a number{span}. Correct it, or give the labels' scale, as in --scale 0-10"
        return f"one of {listed(list(self.choices))}. Correct it"


VERDICTS = Terms("verdicts", {PASS: 1.0, FAIL: 0.0})


def terms_of(subject: Subject, rows: pl.DataFrame, tally: pl.DataFrame, scale: str | None) -> Terms:
    """`rows` have the labels, `tally` all that the judge gave, and `scale` is what the user says of the labels."""
    has_verdicts, named = tally["verdict"].is_in([PASS, FAIL]).any(), _choices(subject, rows, tally)
    if scale:
        terms = _stated(scale)
        if not (has_verdicts if terms is VERDICTS else tally["scored"].sum()):
            raise UsageError(f"{subject.name} gives named choices with no good or bad side, so leave out --scale.")
        return terms
    is_truth = rows.select(_word.is_in(list(_TRUTH)).mean()).item()
    if named:
        is_choice = named.applied(rows)["human"].count() / len(rows)
        return VERDICTS if has_verdicts and is_truth > is_choice else named
    numbers = rows.select(_number).to_series().drop_nulls()
    if len(numbers) <= len(rows) / 2:
        return VERDICTS
    own = _own_scale(subject)
    if numbers.is_in([0.0, 1.0]).all():
        if subject.criterion.scale != "likert" or not numbers.is_between(own.low, own.high).all():
            return VERDICTS
        raise UsageError(
            f"Labels of 0 and 1 could be fail and pass, or ratings on the scale of {subject.name}. "
            f"Give --scale binary or --scale {own.low:g}-{own.high:g}."
        )
    outside = (~numbers.is_between(own.low, own.high)).sum() / len(numbers)
    return Terms("ratings", {}, own if outside <= _SLIPS else None)


def _choices(subject: Subject, rows: pl.DataFrame, tally: pl.DataFrame) -> Terms | None:
    info, definition = subject.criterion, subject.definition
    if definition and definition.choices:
        return Terms("choices", {str(choice): worth for choice, worth in definition.worth.items()})
    if info.scale == "choices":
        is_pairwise = set(info.labels) == _PAIRWISE.keys()
        return Terms("choices", {**_PAIRWISE} if is_pairwise else dict.fromkeys(info.labels))
    if tally["scored"].sum():
        return None
    # A function's labels are an open set, so a person may give one that it never did.
    known = {label.lower(): label for label in [*rows.select(_given).to_series(), *tally["label"].drop_nulls()]}
    return Terms("choices", dict.fromkeys(sorted(known.values())))


def _stated(scale: str) -> Terms:
    with explained("--scale"):
        span = Criterion.model_validate({"description": "The labels", "scale": scale}).range
    return Terms("ratings", {}, _levelled(span.low, span.high)) if span else VERDICTS


def _own_scale(subject: Subject) -> Range:
    info = subject.criterion
    if subject.definition and (span := subject.definition.range) and len(span.levels) <= 11:
        return span
    return _levelled(0, 1) if info.low is None or info.high is None else _levelled(info.low, info.high)


def _levelled(low: float, high: float) -> Range:
    """A scale with few enough levels that two raters can land on the same one."""
    span = high - low
    return Range(low=low, high=high, step=1 if span in range(2, 11) else span / (4 if span < 2 else 10))


def _level(value: pl.Expr, scale: Range) -> pl.Expr:
    return _written(scale.low + ((value - scale.low) / scale.step + 0.5 + 1e-9).floor() * scale.step)


def _written(value: pl.Expr) -> pl.Expr:
    return value.round(6).cast(pl.String).str.strip_suffix(".0")
