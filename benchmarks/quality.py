"""Trains and scores the default summariser and its ablations, and prints the table of the docs.

    python -m benchmarks.quality DATA --out RUNS [--seeds 0 1 2] [--jobs 2] [--epochs 8]

DATA is a prepared folder with all three splits. Other flags go to `tfpipe train`. Run again, it resumes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

_VARIANTS = {
    "default": ("The default: pointer, without coverage", []),
    "coverage": ("The full model: pointer and coverage", ["--coverage"]),
    "no-pointer": ("Without the pointer", ["--no-pointer"]),
}
_SCORES = ("rouge1", "rouge2", "rougeL")


def row(label: str, results: list[dict[str, Any]]) -> str:
    cells = []
    for values in ([result[name] for result in results] for name in _SCORES):
        spread = f" ({min(values):.2f} to {max(values):.2f})" * (len(values) > 1)
        cells.append(f"{statistics.mean(values):.2f}{spread}")
    return f"| {label} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True, help="for the runs, and results.json")
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    parser.add_argument("--ablation-seeds", type=int, default=1, help="how many of them the others get")
    parser.add_argument("--split", default="test")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on its own cores (Linux)")
    args, training = parser.parse_known_args()
    pins: SimpleQueue[list[str]] = SimpleQueue()
    for job in range(args.jobs):
        cores = sorted(os.sched_getaffinity(0))[job :: args.jobs] if args.jobs > 1 else []
        pins.put(["taskset", "-c", ",".join(map(str, cores))] if cores else [])

    def scores(name: str, seed: str) -> dict[str, Any]:
        run, pin = str(args.out / f"{name}-{seed}"), pins.get()
        tfpipe, flags = (
            [*pin, sys.executable, "-m", "tfpipe"],
            ["--seed", seed, *_VARIANTS[name][1], *training],
        )
        try:
            subprocess.run([*tfpipe, "train", args.data, "--out", run, *flags], stdout=sys.stderr, check=True)
            return json.loads(
                subprocess.check_output([*tfpipe, "evaluate", run, "--split", args.split, "--json"])
            )
        finally:
            pins.put(pin)

    with ThreadPoolExecutor(args.jobs) as pool:
        pending = {
            name: [
                pool.submit(scores, name, seed)
                for seed in args.seeds[: args.ablation_seeds if flags else None]
            ]
            for name, (_, flags) in _VARIANTS.items()
        }
    results = {name: [future.result() for future in futures] for name, futures in pending.items()}
    (args.out / "results.json").write_text(json.dumps(results, indent=1))
    print(f"| ROUGE F1 on {args.split} | {' | '.join(_SCORES)} |\n|---|---:|---:|---:|")
    print(*(row(_VARIANTS[name][0], each) for name, each in results.items() if each), sep="\n")
    print(row("The lead baseline", [results["default"][0]["lead"]]))


if __name__ == "__main__":
    main()
