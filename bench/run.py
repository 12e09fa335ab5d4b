"""Runs every benchmark on the GPU, and prints one table."""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import Row

import cupola as cc

AREAS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"run", "harness"})


def measure(area: str, build: Path) -> list[Row]:
    return list(importlib.import_module(area).rows(build))


def as_line(row: Row) -> str:
    def show(value: float | None) -> str:
        return "" if value is None else f"{value:,.{0 if abs(value) >= 100 else 2}f} {row.unit}"

    peers = ", ".join(f"{name} {show(value)}" for name, value in row.peers.items())
    ratio = "" if row.ratio is None else f"{row.ratio:.2f} {row.basis}"
    target = (
        "" if row.target is None else f"{'>=' if row.higher_is_better else '<='} {row.target:g}"
    )
    target += " **missed**" if row.is_met is False else ""
    return f"| {row.work} | {show(row.cupola)} | {show(row.limit)} | {peers} | {ratio} | {target} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"some of: {', '.join(AREAS)}")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rehearse", action="store_true", help="allow the simulator")
    options = parser.parse_args()
    if unknown := sorted(set(options.areas) - set(AREAS)):
        parser.error(f"no such area: {', '.join(unknown)}. Choose from {', '.join(AREAS)}")
    if not cc.is_available() or (cc.simulator.is_enabled() and not options.rehearse):
        parser.error("the benchmarks need a real GPU")

    os.environ["CUPOLA_SIM_CHECKS"] = "0"  # The kernels are timed on memory that nothing wrote.
    if not options.json:
        print(f"{cc.Device().name}\n\n| Work | Cupola | Limit | Peers | Ratio | Target |")
        print("|---" * 6 + "|", flush=True)
    rows: list[Row] = []
    status = 0
    for area in options.areas or AREAS:
        # A process each, so that no area inherits another's heap, modules or threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                found = pool.submit(measure, area, options.build.resolve()).result()
            except Exception:
                traceback.print_exc()
                status = 1
                continue
        rows += found
        if not options.json:  # A whole run takes minutes, and one that is stopped keeps its rows.
            for row in found:
                print(as_line(row), flush=True)

    if options.json:
        table = [{**dataclasses.asdict(row), "is_met": row.is_met} for row in rows]
        print(json.dumps({"device": cc.Device().name, "rows": table}, indent=1))
    return status


if __name__ == "__main__":
    sys.exit(main())
