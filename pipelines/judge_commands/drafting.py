"""`nightjudge judge draft`, `suggest` and `improve`: a model writes, and a person says whether to save."""

import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pipelines.judge_commands.common import EXIT, Commands, add_command, show

if TYPE_CHECKING:
    from judge_core.analysis.document import Document
    from judge_core.authoring.drafting import Draft, Drafts

DATASET = "instead of the suite's: a file, folder, glob, s3:// address or run:RUN_ID"


def register(commands: Commands) -> None:
    parser = _add(commands, "draft", draft, "have the suite's model write a judge from a question")
    parser.add_argument("question", metavar="QUESTION", help="what the judge should find out, in plain words")
    parser.add_argument("--name", help="the name to save it under (default: the model's choice)")
    parser.add_argument("--dataset", help=DATASET)
    parser.add_argument(
        "--examples", type=int, default=6, metavar="N", help="cases to show it (default: 6; 0 for none)"
    )

    parser = _add(commands, "suggest", suggest, "have the suite's model suggest judges from the cases")
    parser.add_argument("--dataset", help=DATASET)
    parser.add_argument("--examples", type=int, default=20, metavar="N", help="cases to show it (default: 20)")
    parser.add_argument("--top", type=int, default=3, metavar="N", help="at most N judges (default: 3)")

    parser = _add(commands, "improve", improve, "reword a criterion to agree with labels, and test it on others")
    parser.add_argument("--labels", required=True, metavar="COLUMN_OR_FILE", help="as for `nightjudge calibrate`")
    parser.add_argument("--run", metavar="RUN", help="the labelled run's id or tag (default: the suite's newest run)")
    parser.add_argument("--judge", help="needed if the run has several")
    parser.add_argument("--criterion", help="needed if the judge has several")
    parser.add_argument("--column", help="the file's column of labels")
    parser.add_argument("--scale", help="the labels' scale, such as 0-10, if it is not the judge's")
    parser.add_argument("--name", help="the name to save it under (default: the judge's)")


def _add(commands: Commands, name: str, handler: Callable[[Namespace], int], help: str) -> ArgumentParser:
    parser = add_command(commands, name, handler, help)
    parser.add_argument("suite", metavar="SUITE", help="the suite file, which is read and never changed")
    parser.add_argument("--model", metavar="NAME", help="which of its models writes (default: the first chat model)")
    parser.add_argument("--yes", "-y", action="store_true", help="save as a draft version without asking")
    return parser


def draft(args: Namespace) -> int:
    from judge_core.authoring import drafting
    from judge_core.store.store import Store
    from judge_core.suite.load import read_suite

    options = {name: getattr(args, name) for name in ("name", "dataset", "examples", "model")}
    return _offer_drafts(args, drafting.draft(read_suite(args.suite), Store(args.store), args.question, **options))


def suggest(args: Namespace) -> int:
    from judge_core.authoring import drafting
    from judge_core.store.store import Store
    from judge_core.suite.load import read_suite

    options = {name: getattr(args, name) for name in ("dataset", "examples", "model")}
    return _offer_drafts(args, drafting.suggest(read_suite(args.suite), Store(args.store), most=args.top, **options))


def improve(args: Namespace) -> int:
    from judge_core.authoring import improving
    from judge_core.authoring.catalog import difference
    from judge_core.store.store import Store
    from judge_core.suite.load import read_suite

    options = {name: getattr(args, name) for name in ("run", "judge", "criterion", "column", "scale", "name", "model")}
    found = improving.improve(read_suite(args.suite), Store(args.store), args.labels, **options)
    change = difference(found.old, found.draft.instrument, "old", "new")
    return _offer(args, found.document, [found.draft], change, worth_saving=found.is_gain)


def _offer_drafts(args: Namespace, found: "Drafts") -> int:
    from judge_core.analysis.document import Document

    document = Document("Drafted: " + ", ".join(it.name for it in found.drafts), facts=found.facts)
    return _offer(args, document, found.drafts)


def _described(draft: "Draft") -> str:
    """YAML that `judge save --from` takes, with the reason for it as comments."""
    from judge_core.analysis.render.display import one_line
    from judge_core.authoring.catalog import as_yaml

    lines = textwrap.wrap(one_line(f"{draft.name}: {draft.note}"), 98)
    for case in draft.cases:
        key, asked, answer = (one_line(case[name] or "", 60) for name in ("id", "input", "output"))
        lines.append(f"  {key}: {asked} -> {answer}")
    return "".join(f"# {line}\n" for line in lines) + as_yaml(draft.instrument)


def _offer(
    args: Namespace, document: "Document", drafts: Sequence["Draft"], change: str = "", *, worth_saving: bool = True
) -> int:
    """Show each draft, and save those that are confirmed. The drafts go to standard output and the rest beside it."""
    import polars as pl

    from judge_core.analysis.document import Table
    from judge_core.analysis.render.display import defuse
    from judge_core.analysis.render.text import render
    from judge_core.authoring import catalog
    from judge_core.store.store import Store

    is_text = args.format in ("table", "markdown")
    can_ask = not args.yes and sys.stdin.isatty() and sys.stderr.isatty()
    if is_text or can_ask:
        _tell(render([document], "table", terminal=sys.stderr.isatty()) + (change and f"\n{defuse(change)}"))
    rows, saved = [], None
    for at, each in enumerate(drafts):
        text = defuse(_described(each))
        if is_text:
            print(("---\n" if at else "") + text, end="", flush=True)
        if can_ask and not (is_text and sys.stdout.isatty()):
            _tell(text)
        version = None
        if worth_saving and (args.yes or (can_ask and _confirmed(f"Save {each.name} as a draft version?"))):
            saved = catalog.save(Store(args.store), each.name, each.instrument, each.note)
            version = saved.title
            _tell("\n".join(["", saved.headline, *saved.notes, ""]))
        cases = [case["id"] for case in each.cases]
        rows.append((each.name, version, each.note, cases, catalog.as_yaml(each.instrument)))
    if not saved:
        why = "." if can_ask else ". To save it, give --yes, or keep the YAML for `nightjudge judge save --from`."
        _tell(f"\nNothing was saved{why if worth_saving else ', since the rewrite is no better.'}")
    if not is_text:
        schema = dict.fromkeys(("name", "saved_as", "note", "cases", "yaml"), pl.String) | {"cases": pl.List(pl.String)}
        table = Table("judges", "Judges", pl.DataFrame(rows, schema, orient="row"))
        show(args, replace(document, tables=[table, *document.tables]))
    return EXIT["pass"]


def _confirmed(question: str) -> bool:
    print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
