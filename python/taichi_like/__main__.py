"""The command line: `python -m taichi_like run` and `doctor`."""

import argparse
import json
from pathlib import Path

from taichi_like._commands.doctor import as_text, examine
from taichi_like._commands.run import run_script


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m taichi_like")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a Taichi program unchanged")
    run.add_argument("--frames", type=int, metavar="N", help="end once a window has shown N frames")
    run.add_argument("--save", type=Path, metavar="DIR", help="write the frames here, as PNG files")
    run.add_argument("script", type=Path)
    run.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    doctor = commands.add_parser("doctor", help="report which archs work here, and why")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()

    if arguments.command == "doctor":
        report = examine()
        print(json.dumps(report, indent=2) if arguments.json else as_text(report))
    elif not arguments.script.is_file():
        run.error(f"there is no file {arguments.script}")
    elif arguments.frames is not None and arguments.frames < 1:
        run.error("--frames must be at least 1")
    elif arguments.save is not None and arguments.save.exists() and not arguments.save.is_dir():
        run.error(f"--save needs a folder, and {arguments.save} is a file")
    else:
        run_script(arguments.script, arguments.args, arguments.frames, arguments.save)


if __name__ == "__main__":
    _main()
