"""Cuts a failing program down, statement by statement."""

import re


def depth_of(line):
    return len(line) - len(line.lstrip())


def smaller_versions(lines, at):
    """Without one statement and its body; then with the body in its place."""
    end = at + 1
    while end < len(lines) and depth_of(lines[end]) > depth_of(lines[at]):
        end += 1
    yield lines[:at] + lines[end:]
    if end > at + 1 and not lines[at].lstrip().startswith("if 0 <= "):  # that guards an index
        extra = depth_of(lines[at + 1]) - depth_of(lines[at])
        yield lines[:at] + [line[extra:] for line in lines[at + 1 : end]] + lines[end:]


def shrink(source, still_fails):
    """`still_fails` is false for source that is invalid, too. The outer two levels stay."""
    lines, before = source.splitlines(), None
    while lines != before:
        before = lines
        for at in reversed(range(len(lines))):
            # Without its counter, a while loop might never end.
            if depth_of(lines[at]) < 8 or re.match(r" *w\d+ \+=", lines[at]):
                continue
            versions = smaller_versions(lines, at)
            lines = next((v for v in versions if still_fails("\n".join(v) + "\n")), lines)
    return "\n".join(lines) + "\n"
