"""The command line: `python -m taichi_like doctor`."""

import argparse
import json

from taichi_like import _doctor


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m taichi_like")
    commands = parser.add_subparsers(dest="command", required=True)
    doctor = commands.add_parser("doctor", help="report which archs work here, and why")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()

    report = _doctor.examine()
    print(json.dumps(report, indent=2) if arguments.json else _doctor.as_text(report))


if __name__ == "__main__":
    _main()
