"""`nightjudge schedule`."""

import sys
from argparse import Namespace
from pathlib import Path

from judge_core.errors import UsageError
from pipelines.judge_commands.common import EXIT, Commands
from pipelines.judge_commands.run import add_run_options


def register(commands: Commands) -> None:
    help = "run a suite on a schedule, as a Prefect deployment"
    parser = commands.add_parser("schedule", help=help, description="Serve a suite on a schedule, until interrupted.")
    parser.add_argument("--cron", required=True, metavar="WHEN", help="such as '0 2 * * *' for 02:00 every night")
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="such as Europe/Paris (default: UTC)")
    parser.add_argument("--name", help="the deployment's name (default: the suite's)")
    parser.add_argument("--store", metavar="DIR", help="the results folder (default: NIGHTJUDGE_STORE, else ./results)")
    add_run_options(parser)
    parser.set_defaults(handler=schedule)


def schedule(args: Namespace) -> int:
    from judge_core.location import Location
    from judge_core.run.options import Options
    from judge_core.store.store import Store
    from judge_core.suite.load import load_suite
    from pipelines.judge_prefect import api_is_configured, switch_off_analytics

    options = {name: value for name, value in vars(args).items() if name in Options.__dataclass_fields__}
    Options(**options)
    store = Store(args.store)
    suite = load_suite(args.suite, store)
    for spec in suite.models_in_use().values():
        spec.api_key()
    if not api_is_configured():
        raise UsageError(
            "A schedule needs a Prefect server. Start one with `prefect server start`, and set PREFECT_API_URL to "
            "its address, such as http://127.0.0.1:4200/api."
        )
    if Path("pipelines/__init__.py").exists():
        raise UsageError(
            "Prefect would look for nightjudge's flow in this folder's own `pipelines` package. "
            "Start the schedule from another folder."
        )
    if args.dataset and not args.dataset.startswith("run:"):
        options["dataset"] = str(Location.of(args.dataset))
    switch_off_analytics()

    from pipelines.judge_schedule import deployment, serve

    parameters = {"suite": str(Location.of(args.suite)), "store": str(store.root), **options}
    served = deployment(args.name or suite.name, args.cron, args.timezone, parameters)
    store.create()
    print(f"Serving nightjudge/{served.name} at '{args.cron}' ({args.timezone}). Ctrl-C pauses it.", file=sys.stderr)
    serve(served)
    return EXIT["pass"]
