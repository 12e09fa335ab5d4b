"""Runs numba-cuda's installed tests under cuda.core and under Cupola, and compares them.

It fails if a test passes under cuda.core and not under Cupola. A crash counts as a failure.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

SWITCHES = {"cuda.core": [], "Cupola": ["-m", "cupola.compat"]}
#: By test: "passed", "skipped" or "failed", and the report of a failure.
Outcomes = dict[str, tuple[str, str]]


def run(switch: list[str], options: argparse.Namespace) -> Outcomes:
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder) / "outcomes"
        record.touch()
        path = [str(Path(__file__).resolve().parent), *filter(None, [os.getenv("PYTHONPATH")])]
        settings = {"PYTHONPATH": os.pathsep.join(path), "CUPOLA_TEST_OUTCOMES": str(record)}
        tests = Path(find_spec("numba_cuda").origin).parent / "numba/cuda/tests"
        command = [sys.executable, *switch, "-m", "pytest", "-q", "--tb=short", "--no-summary"]
        command += ["-c", os.devnull, "--rootdir", tests, "-p", "no:cacheprovider"]
        command += ["-p", "numba_plugin", "-n", str(options.jobs), "--max-worker-restart=100"]
        command += ["--import-mode=importlib", "-o", "consider_namespace_packages=true"]
        command += ["--continue-on-collection-errors", "--pyargs"]
        command += [f"numba.cuda.tests.{part}" for part in options.parts]
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, start_new_session=True
        ) as pytest:
            try:
                pytest.wait(options.seconds)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                os.killpg(pytest.pid, signal.SIGKILL)
        outcomes: Outcomes = {}
        for test, outcome, report in map(json.loads, record.read_text().splitlines()):
            if test not in outcomes or outcome == "failed":
                outcomes[test] = outcome, report
        return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = ["cudadrv", "nrt", "doc_examples", "nocuda", "core", "cudapy"]
    parser.add_argument("parts", nargs="*", default=everything, help="such as cudadrv.test_events")
    parser.add_argument("--jobs", type=int, default=max(1, min(os.cpu_count() // 2, 8)))
    parser.add_argument("--seconds", type=float, help="stop then, and compare what both have run")
    options = parser.parse_args()

    with ThreadPoolExecutor() as pool:
        theirs, ours = pool.map(lambda switch: run(switch, options), SWITCHES.values())
    passing = [test for test, (outcome, _) in theirs.items() if outcome == "passed"]
    if options.seconds:
        passing = [test for test in passing if test in ours]
    worse = {test: ours.get(test, ("did not run", "")) for test in passing}
    worse = {test: seen for test, seen in worse.items() if seen[0] != "passed"}
    for test, (outcome, report) in worse.items():
        print(f"\n{test}: {outcome} under Cupola\n{report}")
    for name, outcomes in zip(SWITCHES, (theirs, ours), strict=True):
        print(f"\n{name}: {dict(Counter(outcome for outcome, _ in outcomes.values()))}", end="")
    print(f"\nOf {len(passing)} that pass under cuda.core, {len(worse)} do not under Cupola.")
    return bool(worse) or not passing


if __name__ == "__main__":
    sys.exit(main())
