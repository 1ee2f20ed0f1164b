"""Commands that measure a judge: sheet, calibrate and backtest."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from pipelines.judge_commands.common import EXIT, Commands, add_command, count, show
from pipelines.judge_commands.results import RUN

if TYPE_CHECKING:
    from judge_core.calibration.subject import Subject


def register(commands: Commands) -> None:
    parser = _add(commands, "sheet", sheet, "write a random sample of a run's cases for people to label")
    parser.add_argument("file", metavar="FILE", help="the CSV file to write")
    parser.add_argument("--size", type=count, default=200, metavar="N", help="how many cases (default: 200)")
    _add_criterion(parser)

    parser = _add(commands, "calibrate", calibrate, "measure a judge against labels, and correct the run's figure")
    _add_criterion(parser)
    _add_labels(parser, required=True)

    parser = _add(commands, "backtest", backtest, "find a cascade's thresholds, and what they would save")
    parser.add_argument(
        "--target",
        type=_target,
        default=0.05,
        metavar="SHARE",
        help="the share of all cases that may get another answer than the full judge's (default: 0.05)",
    )
    parser.add_argument("--save", action="store_true", help="use these thresholds from the next run on")
    _add_labels(parser, required=False)


def sheet(args: Namespace) -> int:
    from judge_core.calibration.sheet import write_sheet

    show(args, write_sheet(_subject(args), args.file, args.size))
    return EXIT["pass"]


def calibrate(args: Namespace) -> int:
    from judge_core.calibration.calibrate import calibrate

    show(args, calibrate(_subject(args), args.labels, column=args.column, scale=args.scale))
    return EXIT["pass"]


def backtest(args: Namespace) -> int:
    from judge_core.calibration.backtest import backtest
    from judge_core.store.baselines import resolve
    from judge_core.store.store import Store

    store = Store(args.store)
    options = {name: getattr(args, name) for name in ("target", "save", "labels", "column", "scale")}
    show(args, backtest(store, resolve(store, args.run), args.judge, **options))
    return EXIT["pass"]


def _subject(args: Namespace) -> "Subject":
    from judge_core.calibration.subject import Subject
    from judge_core.store.baselines import resolve
    from judge_core.store.store import Store

    store = Store(args.store)
    return Subject.of(store, resolve(store, args.run), args.judge, args.criterion)


def _add(commands: Commands, name: str, handler: Callable[[Namespace], int], help: str) -> ArgumentParser:
    parser = add_command(commands, name, handler, help)
    parser.add_argument("run", metavar="RUN", help=RUN)
    parser.add_argument("--judge", metavar="NAME", help="needed where there is more than one")
    return parser


def _add_criterion(parser: ArgumentParser) -> None:
    parser.add_argument("--criterion", metavar="NAME", help="a criterion or overall; needed where there are several")


def _add_labels(parser: ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "--labels", required=required, metavar="COLUMN_OR_FILE", help="a column of the run's cases, or a file of labels"
    )
    parser.add_argument("--column", metavar="NAME", help="the file's column of labels (default: label)")
    parser.add_argument("--scale", help="the labels' scale, such as 1-5 or binary, where it is not the judge's")


def _target(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise ArgumentTypeError(f"{text!r} is not a share of the cases, such as 0.05 or 5%")
    return share
