"""`nightjudge demo` and `init`: the two ways to begin. And `schema`, for editors."""

import json
import sys
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from judge_core.bundled import ROOT
from judge_core.errors import UsageError
from pipelines.judge_commands.common import EXIT, Commands, add_command
from pipelines.judge_commands.run import present


def register(commands: Commands) -> None:
    add_command(commands, "demo", demo, "judge two nights of a fictional support bot, with no key")
    parser = commands.add_parser("init", help="write a commented starter suite and three cases")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to write them (default: here)")
    parser.set_defaults(handler=init)
    commands.add_parser("schema", help="print the suite file's JSON Schema").set_defaults(handler=schema)


def demo(args: Namespace) -> int:
    from judge_core.store.store import Store
    from pipelines.judge_prefect import run_flow

    folder, stamp, store = ROOT / "data" / "demo", f"{datetime.now(UTC):%Y%m%d-%H%M%S}", Store(args.store)
    outcome = None
    for night in ("night-1", "night-2"):
        options = {"dataset": str(folder / f"{night}.jsonl"), "run_id": f"demo-{stamp}-{night}"}
        outcome = run_flow(str(folder / "suite.yaml"), args.store, baseline=outcome and outcome.run.run_id, **options)
    assert outcome
    args.html, args.junit = Path(store.root.path if store.root.is_local else ".") / "demo.html", None
    code = present(args, outcome)
    print(f"\nThe second night has a planted fault; `nightjudge run` would exit with {code}.", file=sys.stderr)
    print(f"Open {args.html} to read the cases.", file=sys.stderr)
    return EXIT["pass"]


def init(args: Namespace) -> int:
    files = {source: args.folder / source.name for source in sorted((ROOT / "data" / "starter").iterdir())}
    if (suite := args.folder / "suite.yaml").exists():
        raise UsageError(f"{suite} is already there. Move it, or name another folder.")
    try:
        args.folder.mkdir(parents=True, exist_ok=True)
        for source, target in files.items():
            if not target.exists():
                target.write_bytes(source.read_bytes())
                print(f"Wrote {target}")
    except OSError as error:
        raise UsageError(f"Cannot write in {args.folder}: {error.strerror}. Name another folder.") from None
    print(f"Next: nightjudge run {suite}")
    return EXIT["pass"]


def schema(args: Namespace) -> int:
    from judge_core.suite.load import json_schema

    print(json.dumps(json_schema(), indent=1))
    return EXIT["pass"]
