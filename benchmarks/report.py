#!/usr/bin/env python3
"""Turns the JSON files of run.py and compile_time.py into tables, a chart and verdicts."""

import argparse
import re
from pathlib import Path

from records import Results
from tables import sections

DOCS = Path(__file__).parent.parent / "docs"


def text_of(results: Results) -> str:
    return "\n\n".join(f"## {name}\n\n{text}" for name, text in sections(results).items() if text)


def filled(page: str, results: Results) -> str:
    """Replaces what lies between `<!-- name -->` and `<!-- end -->` with that section."""
    texts = sections(results)

    def fill(match: re.Match[str]) -> str:
        return "\n\n".join(filter(None, [f"<!-- {match[1]} -->", texts[match[1]], "<!-- end -->"]))

    return re.sub(rf"<!-- ({'|'.join(texts)}) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="a PNG file to draw")
    parser.add_argument("--docs", action="store_true", help="update measurements.md and its chart")
    options = parser.parse_args()
    try:
        results = Results.load(options.json)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"not the results of a run: {error!r}")
    print(text_of(results))
    if chart := options.chart or (options.docs and DOCS / "images/performance.png"):
        from chart import draw  # only this needs Matplotlib

        try:
            draw(results, chart)
        except ValueError as error:
            parser.error(str(error))
    if options.docs:
        page = DOCS / "measurements.md"
        page.write_text(filled(page.read_text(), results))


if __name__ == "__main__":
    main()
