"""`nightjudge run`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from pipelines.judge_commands.common import EXIT, Commands, add_command, add_file_options, show

if TYPE_CHECKING:
    from judge_core.run.finish import Outcome


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", run, "judge a suite's cases, store the scores and apply the gate")
    add_run_options(parser)
    parser.add_argument("--run-id", metavar="ID", help="the run's name (default: the time)")
    parser.add_argument("--dry-run", action="store_true", help="show a prompt and what remains to pay; send nothing")
    parser.add_argument("--prefect", action="store_true", help="use the Prefect flow even with no Prefect API set")
    add_file_options(parser)


def add_run_options(parser: ArgumentParser) -> None:
    """Those that make sense on a schedule too."""
    parser.add_argument("suite", metavar="SUITE", help="the suite file")
    parser.add_argument("--dataset", help="instead of the suite's: a file, folder, glob, s3:// address or run:RUN_ID")
    parser.add_argument("--baseline", metavar="RUN", help="compare with a run id, a tag or `previous`")
    parser.add_argument("--tag", action="append", default=[], dest="tags", help="tag the run; may be repeated")
    parser.add_argument("--fresh", action="store_true", help="ask again instead of using other runs' replies")
    parser.add_argument("--limit", type=int, metavar="N", help="a trial on the first N cases")
    parser.add_argument("--max-cost", type=float, metavar="USD", help="stop before spending more than this")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="score in N processes, through the flow")
    parser.add_argument("--dask", metavar="ADDRESS", help="score on this Dask scheduler's workers, through the flow")
    parser.add_argument("--batch", action="store_true", help="use the Batch API: half price, within a day")


def run(args: Namespace) -> int:
    from judge_core.run.driver import Steps, execute
    from judge_core.run.options import Options
    from judge_core.run.progress import on_stderr
    from judge_core.store.store import Store
    from judge_core.suite.load import load_suite
    from pipelines.judge_prefect import api_is_configured

    given = {name: getattr(args, name) for name in Options.__dataclass_fields__}
    store = Store(args.store)
    options = Options(**given)
    if args.dry_run:
        from judge_core.run.dry_run import dry_run

        show(args, estimate := dry_run(load_suite(args.suite, store), options, store))
        if args.format == "table":
            from judge_core.analysis.render.display import defuse

            for role, text in estimate.table("prompt").rows.iter_rows():
                print(f"\n--- {role} ---\n{defuse(text)}")
        return EXIT["pass"]
    if args.html or args.junit:
        from judge_core.analysis.render.files import check_writable

        check_writable(args.html, args.junit)
    if args.prefect or options.uses_workers or api_is_configured():
        from pipelines.judge_prefect import run_flow

        return present(args, run_flow(args.suite, args.store, **given))
    return present(args, execute(load_suite(args.suite, store), options, store, Steps(), [on_stderr]))


def present(args: Namespace, outcome: "Outcome") -> int:
    from judge_core.store.store import Store

    show(args, *outcome.documents)
    if args.html or args.junit:
        from judge_core.analysis.render.files import write_files

        write_files(Store(args.store), outcome.documents, outcome.run, outcome.baseline, args.html, args.junit)
    return EXIT[outcome.run.verdict or "undecided"]
