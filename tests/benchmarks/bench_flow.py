"""What going through Prefect costs, with the throw-away server."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from tests.benchmarks.harness import endpoint, project, timed, write_suite


def run(scratch):
    with endpoint(latency=0.05) as url, patch.dict("os.environ", PREFECT_HOME=str(scratch / "prefect")):

        def ten_cases(name, *options):
            folder = project(scratch, name, 10)
            return timed(folder, "run", write_suite(folder, url), *options).seconds

        with ThreadPoolExecutor() as pool:
            both = pool.map(lambda name: ten_cases(name, "--prefect"), "ab")
        yield "Two flows started together with one fresh PREFECT_HOME", f"{max(both):.1f} s"
        yield "10 cases through the flow", f"{ten_cases('flow', '--prefect'):.1f} s"
        yield "10 cases without it", f"{ten_cases('plain'):.1f} s"
