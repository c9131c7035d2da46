"""Shows that the random programs notice faults in the lane masks, and known faults of LLVM.

Run it in a built checkout. It edits the emitter, builds, runs the programs and restores the file.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FAULTS = {
    "an inner if forgets the outer one": (
        "regions.cpp",
        "std::exchange(e_.mask, e_.lanes.both(e_.mask, truth))",
        "std::exchange(e_.mask, truth)",
    ),
    "a side is skipped unless all lanes take it": (
        "regions.cpp",
        "any = e_.lanes.any(e_.mask)",
        "any = e_.lanes.all(e_.mask)",
    ),
    "a loop ends with its first lane": (
        "loops.cpp",
        "CreateAnd(any_live(), uniform)",
        "CreateAnd(e_.lanes.all(concatenate(b_, live_parts_)), uniform)",
    ),
    "a loop ends with its first vector": (
        "loops.cpp",
        "CreateOr(live_parts_.front(), live_parts_.back())",
        "CreateOr(live_parts_.front(), live_parts_.front())",
    ),
    "a store writes dead lanes": (
        "memory.cpp",
        "if (mask == nullptr && stride_ == count_) return store_span(span);",
        "if (stride_ == count_ || !(mask || stride_)) return store_span(span);",
    ),
    "only the first of a loop's last lanes is finished": (
        "lanes.cpp",
        "b.CreateAnd(left, b.CreateSub(left, b.getInt32(1)))",
        "b.CreateAnd(left, b.getInt32(0))",
    ),
    "InstCombine moves a masked load below a store": (
        "masked_loads.cpp",
        "calls_of(function, llvm::Intrinsic::masked_load)",
        "calls_of(function, llvm::Intrinsic::not_intrinsic)",
    ),
    "a reduction counts dead lanes": (
        "atomics.cpp",
        "e_.lanes.choose(e_.mask, values[k], nothing)",
        "e_.lanes.choose(e_.mask, values[k], nothing ? values[k] : nothing)",
    ),
}


def build():
    subprocess.run(["ninja", "-C", ROOT / "build", "_core"], check=True, stdout=subprocess.DEVNULL)


def programs_pass():
    test = f"{Path(__file__).with_name('test_programs.py')}::test_random_program"
    command = [sys.executable, "-m", "pytest", "-qx", "--arch", "cpu", test]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def is_caught(name, right, wrong):
    path = ROOT / "codegen/llvm" / name
    source = path.read_text()
    assert source.count(right) == 1, f"{name} has changed: update this fault"
    try:
        path.write_text(source.replace(right, wrong))
        build()
        return not programs_pass()
    finally:
        path.write_text(source)


def main():
    build()
    assert programs_pass(), "the programs fail with no fault planted"
    missed = 0
    for description, fault in FAULTS.items():
        caught = is_caught(*fault)
        missed += not caught
        print("caught:" if caught else "MISSED:", description, flush=True)
    build()
    return missed


if __name__ == "__main__":
    sys.exit(main())
