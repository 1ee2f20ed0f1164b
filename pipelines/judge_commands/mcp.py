"""`nightjudge mcp`."""

from argparse import Namespace
from importlib.util import find_spec

from judge_core.errors import UsageError
from pipelines.judge_commands.common import EXIT, Commands


def register(commands: Commands) -> None:
    help = "serve judges, runs and reports to an AI agent, over MCP on standard input and output"
    parser = commands.add_parser("mcp", help=help, description=help[0].upper() + help[1:] + ".")
    parser.add_argument("--store", metavar="DIR", help="the results folder (default: NIGHTJUDGE_STORE, else ./results)")
    parser.add_argument("--max-cost", type=float, metavar="USD", help="the most that any one run may spend")
    parser.set_defaults(handler=serve)


def serve(args: Namespace) -> int:
    if find_spec("mcp") is None:
        raise UsageError("The MCP server needs the mcp extra: install nightjudge with [mcp].")
    from judge_core.store.store import Store
    from pipelines import judge_mcp

    judge_mcp.serve(Store(args.store), args.max_cost)
    return EXIT["pass"]
