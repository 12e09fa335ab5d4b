"""Runs numba-cuda's installed tests under Cupola, and those that do not pass under cuda.core too.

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
from importlib.util import find_spec
from pathlib import Path

#: By test: "passed", "skipped" or "failed", and the report of a failure.
Outcomes = dict[str, tuple[str, str]]


def run(switch: list[str], options: argparse.Namespace, only: list[str] | None = None) -> Outcomes:
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder) / "outcomes"
        record.touch()
        path = [str(Path(__file__).resolve().parent), *filter(None, [os.getenv("PYTHONPATH")])]
        settings = {"PYTHONPATH": os.pathsep.join(path), "CUPOLA_TEST_OUTCOMES": str(record)}
        (Path(folder) / "only.json").write_text(json.dumps(only))
        tests = Path(find_spec("numba_cuda").origin).parent / "numba/cuda/tests"
        command = [sys.executable, *switch, "-m", "pytest", "-q", "--tb=short", "--no-summary"]
        command += ["-c", os.devnull, "--rootdir", tests, "-p", "no:cacheprovider"]
        command += ["-p", "numba_plugin", "-n", str(options.jobs), "--max-worker-restart=100"]
        command += ["--import-mode=importlib", "-o", "consider_namespace_packages=true"]
        command += ["--dist=worksteal", "--continue-on-collection-errors", "--pyargs"]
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
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count(), 16))
    parser.add_argument("--seconds", type=float, help="stop then, and compare what has run")
    options = parser.parse_args()

    ours = run(["-m", "cupola.compat"], options)
    counts = Counter(outcome for outcome, _ in ours.values())
    theirs = run([], options, only=[test for test, seen in ours.items() if seen[0] != "passed"])
    worse = [test for test, seen in theirs.items() if seen[0] == "passed"]
    for test in worse:
        print(f"\n{test}: {ours[test][0]} under Cupola\n{ours[test][1]}")
    print(f"\nUnder Cupola: {dict(counts)}.")
    print(f"Of the {len(theirs)} others that ran under cuda.core, {len(worse)} pass there.")
    return bool(worse) or not counts["passed"]


if __name__ == "__main__":
    sys.exit(main())
