"""What goes into a run comes out of its store, by `sql` and by `run:ID`."""

import json

import polars as pl
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from judge_core import Store, run_suite
from judge_core.cases.dataset import Dataset
from judge_core.cases.roles import Columns
from tests.awkward_text import AWKWARD
from tests.cases.reading import every_type

TYPED = every_type().drop("input")
texts = st.sampled_from([*AWKWARD, "007", "null", "NaN", "'; drop table cases; --", " e\u0301 "]) | st.text(min_size=1)
filled = texts.filter(str.strip)
NAMES = ["case_id", "verdict", "slices", "Order By", "it's", "caf\u00e9", "a.b", "$1"]
COLUMNS = {
    pl.String(): texts | st.just(""),
    pl.Int64(): st.integers(-(2**63), 2**63 - 1),
    pl.Float64(): st.floats(allow_nan=False, allow_infinity=False),
    pl.Boolean(): st.booleans(),
    pl.Date(): st.dates(),
    pl.List(pl.String): st.lists(texts, max_size=2),
    pl.Struct({"n": pl.Int64, "text": pl.String}): st.fixed_dictionaries({"n": st.integers(0, 9), "text": texts}),
}


@st.composite
def tables(draw):
    size = draw(st.integers(2, 5))

    def column(values, **options):
        return draw(st.lists(values, min_size=size, max_size=size, **options))

    fields = pl.DataFrame(
        {
            "id": column(filled.map(str.strip), unique=True),
            "input": column(filled),
            "output": column(filled),
            "context": pl.Series(column(st.lists(texts, max_size=2)), dtype=pl.List(pl.String)),
        }
    )
    types = draw(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(list(COLUMNS)), min_size=2, max_size=5))
    return fields.hstack([pl.Series(name, column(st.none() | COLUMNS[it]), it) for name, it in types.items()])


class Says:
    def __init__(self, reason):
        self.reason = reason

    async def complete(self, messages, schema):
        return {name: {"reason": self.reason, "choice": 4} for name in schema["properties"]}


@settings(derandomize=True, database=None, deadline=None, max_examples=10, phases=[Phase.explicit, Phase.generate])
@given(tables(), st.sampled_from(AWKWARD))
@example(pl.DataFrame({"id": ["007", "7"], "input": AWKWARD[:2], "output": AWKWARD[2:4]}).hstack(TYPED), "Fine.")
@example(pl.DataFrame(dict.fromkeys(("id", "input", "output"), AWKWARD)), "Fine.")
def test_cases_and_scores_come_back_as_they_went_in(tmp_path_factory, table, reason):
    store = Store(folder := tmp_path_factory.mktemp("store"))
    suite = {
        "models": {"main": {"python": Says(reason)}},
        "judges": {
            "long": {"kind": "condition", "fails_when": "length(output) > 5"},
            "quality": {"criteria": {"helpful": "Was it helpful?"}},
        },
    }
    run_suite(suite, table, store=folder, run_id="r")

    fields = [name for name in ("id", "input", "output", "context") if name in table.columns]
    stored = store.sql("select case_id as id, * exclude (case_id) from cases")
    assert_frame_equal(stored[fields], table[fields])
    for name in (name for name in NAMES if table.schema.get(name) not in (None, pl.Date)):
        assert [json.loads(cell)[name] for cell in stored["metadata"]] == table[name].to_list()

    verdicts = store.sql("select case_id, verdict from scores where judge = 'long' and criterion = 'overall'")
    assert dict(verdicts.rows()) == {
        id: "fail" if len(text) > 5 else "pass" for id, text in table["id", "output"].rows()
    }
    marks = store.sql("select case_id, value, reason from scores where criterion = 'helpful'")
    assert sorted(marks.rows()) == sorted((id, 4, reason) for id in table["id"])

    again = pl.concat(Dataset("run:r", Columns(), store=store).batches(100, 1 << 20))
    assert {it.name: (it.dtype, it.to_list()) for it in again if it.name in table.columns} == {
        it.name: (it.dtype, it.to_list()) for it in table
    }
