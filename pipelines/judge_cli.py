"""The `nightjudge` command."""

import argparse
import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from judge_core.errors import RunStopped, UsageError
from pipelines.judge_commands import calibrate, judge, mcp, prune, results, run, schedule, starters
from pipelines.judge_commands.common import EXIT

_EPILOG = """exit codes:
  0  done, and the gate passed
  1  the gate failed
  2  a fault in the call, suite, dataset or key
  3  undecided: coverage too low, stopped early, or runs not comparable
  4  a crash"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nightjudge",
        description="Score model outputs with LLM judges, and say whether tonight is worse than last night.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (starters, run, schedule, results, calibrate, judge, mcp, prune):
        module.register(commands)
    return parser


def dispatch(argv: Sequence[str] | None = None) -> int:
    """Run a command and give its exit code."""
    args = build_parser().parse_args(argv)
    try:
        return int(args.handler(args))
    except UsageError as error:
        return _end("usage", f"Error: {error}")
    except RunStopped as error:
        return _end("undecided", f"Stopped: {error}")
    except KeyboardInterrupt:
        return _end("undecided", "Interrupted. Any replies are saved, and the same command carries on from here.")
    except BrokenPipeError:  # as in `nightjudge sql ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT["undecided"]
    except SystemExit:
        raise
    except BaseException:  # a panic in a Rust library is no Exception, and must not exit with 1
        return _end("crash", f"{traceback.format_exc()}This is a fault in nightjudge. Any replies are saved.")


def main() -> int:
    """Set up the process, which a library must not do, then dispatch."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps 100 MB more, and is no faster here
    gc.set_threshold(100_000, 20, 100)  # a run makes millions of small objects and few cycles
    log = logging.getLogger("judge_core")
    log.addHandler(_Stderr())
    log.setLevel(logging.INFO)
    log.propagate = False
    code = dispatch()
    gc.freeze()  # or the interpreter walks every object on its way out
    return code


class _Stderr(logging.Handler):
    """Looks standard error up each time, since the progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(self.format(record))


def _end(outcome: str, message: str) -> int:
    _say(message)
    return EXIT[outcome]


def _say(message: str) -> None:
    """Messages quote files and servers, whose control characters must not reach the terminal."""
    print("".join(it if it.isprintable() or it == "\n" else " " for it in message), file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
