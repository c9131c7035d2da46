#!/usr/bin/env python3
"""Times the frames of other people's programs, unchanged, on Taichi and on taichi_like.

Taichi, psutil, rich and SciPy must be installed beside taichi_like. The solvers' velocities are
compared too. The examples' results are not, since most start from random numbers.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import duration
from outside import frames
from outside.programs import EXAMPLES, REPOSITORIES, SOLVERS

GROUPS = {"solvers": SOLVERS, "examples": EXAMPLES}
PROGRAMS = SOLVERS | EXAMPLES
TIME_LIMIT = 300


def in_new_process(name: str, peer: str, options: argparse.Namespace) -> frames.Timing | None:
    with tempfile.NamedTemporaryFile() as output:
        command = [sys.executable, __file__, options.root, name, "--arch", options.arch]
        command += ["--measure", peer, output.name]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=TIME_LIMIT, check=False
        )
        if done.returncode == 0:
            return pickle.load(output)
    print(f"{name} fails on {peer}: {done.stderr.strip()[-300:]}", file=sys.stderr)
    return None


def compare(names: list[str], options: argparse.Namespace) -> None:
    print("| Program | Frame | Taichi | First frame | Taichi | Difference |\n" + "|---" * 6 + "|")
    gains, starts = [], []
    for name in names:
        theirs, ours = (in_new_process(name, peer, options) for peer in ("taichi", "taichi_like"))
        if not theirs or not ours:
            continue
        frame = statistics.median(ours.frames)
        gains.append(statistics.median(theirs.frames) / frame)
        starts.append(theirs.first_frame / ours.first_frame)
        cells = [
            name,
            duration(frame),
            f"{gains[-1]:.3g}",
            duration(ours.first_frame),
            f"{starts[-1]:.3g}",
            "",
        ]
        if theirs.state is not None:
            cells[-1] = (
                f"{np.linalg.norm(ours.state - theirs.state) / np.linalg.norm(theirs.state):.0e}"
            )
        print(f"| {' | '.join(cells)} |", flush=True)
    if gains:
        gain, start = map(statistics.geometric_mean, (gains, starts))
        print(f"| geometric mean | | {gain:.3g} | | {start:.3g} | |\n")


def main() -> None:
    clones = ", ".join(f"{name} at {revision}" for name, revision in REPOSITORIES.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help=f"a folder with clones from GitHub of {clones}")
    parser.add_argument(
        "names", nargs="*", help="programs, `solvers` or `examples`; by default, all"
    )
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - {*GROUPS, *PROGRAMS}:
        parser.error(f"there is no program {unknown.pop()}")
    if options.measure:
        peer, output = options.measure
        frames.run(
            PROGRAMS[options.names[0]], options.root.resolve(), peer, options.arch, Path(output)
        )
    for name in options.names or GROUPS:
        compare(list(GROUPS.get(name, [name])), options)


if __name__ == "__main__":
    main()
