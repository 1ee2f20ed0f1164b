"""What the commands share: options, exit codes and printing."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import polars as pl

    from judge_core.analysis.document import Document

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"
EXIT = {"pass": 0, "fail": 1, "usage": 2, "undecided": 3, "crash": 4}


def add_command(commands: Commands, name: str, handler: Callable[[Namespace], int], help: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=help, description=help[0].upper() + help[1:] + ".")
    parser.add_argument("--store", metavar="DIR", help="the results folder (default: NIGHTJUDGE_STORE, else ./results)")
    parser.add_argument("--format", choices=["table", "json", "csv", "markdown"], default="table")
    parser.set_defaults(handler=handler)
    return parser


def add_file_options(parser: ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a self-contained HTML page")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the gate's checks as JUnit XML")


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 1_000_000:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999")
    return int(text)


def show(args: Namespace, *documents: "Document") -> None:
    from judge_core.analysis.render.text import render

    _print(render(documents, args.format, terminal=sys.stdout.isatty()))


def show_rows(args: Namespace, rows: "pl.DataFrame") -> None:
    from judge_core.analysis.render.text import render_rows

    _print(render_rows(rows, args.format, terminal=sys.stdout.isatty()))


def _print(text: str) -> None:
    print(text.removesuffix("\n"), flush=True)
