"""Random index arithmetic under random tests: no check that is needed may be proven away."""

import importlib.util
import random

import numpy as np
import pytest

import taichi_like as ti

LENGTH = 37
EXTREMES = [2**31 - 1, -(2**31), 2**31 - 3, 2**30]


def expression(draw, names, depth):
    if depth == 0 or draw.random() < 0.2:
        return draw.choice([*names, *names, f"I({draw.randint(-3, LENGTH + 1)})"])
    a, b = (expression(draw, names, depth - 1) for _ in range(2))
    k = draw.choice([1, 1, 2, 3, 8, LENGTH - 1, LENGTH, LENGTH + 1])
    forms = [f"{a} + {k}", f"{a} - {k}", f"{a} + {b}", f"{a} - {b}", f"{a} * {k}", f"-{a}"]
    forms += [f"{a} // {k}", f"{a} % {k}", f"{a} % max({b}, I(1))", f"{a} >> 1", f"{a} & {k}"]
    forms += [f"min({a}, {b})", f"max({a}, {b})", f"min(max({a}, I(0)), n - 1)", f"abs({a})"]
    forms += [f"{a} if {condition(draw, names, depth - 1)} else {b}"]
    return f"({draw.choice(forms)})"


def condition(draw, names, depth):
    a, b = expression(draw, names, depth), expression(draw, names, 0)
    if draw.random() < 0.3:
        return f"0 <= {a} < {b}"
    return f"{a} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {b}"


def program(seed):
    draw = random.Random(seed)
    first, end = draw.choice(["0", "1", "0", "-1"]), draw.choice(["n", "n - 1", "37"])
    lines = [
        "def run(target: ARRAY, source: ARRAY, data: ARRAY, out: ARRAY, p: int):",
        "    n = I(source.shape[0])",
        f"    for i in R({first}, {end}):",
        "        d, total = data[i + 1], I(0)",
    ]
    for _ in range(8):
        names, indent = ["i", "i", "d", "p", "n"], " " * 8
        if draw.random() < 0.3:
            start = expression(draw, names, 1)
            lines.append(
                f"{indent}for j in R({start} % 50 - 5, min({expression(draw, names, 1)}, I(45))):"
            )
            names, indent = [*names, "j", "j", "j"], indent + "    "
        index = expression(draw, names, 2)
        for _ in range(draw.randint(0, 2)):
            test = condition(draw, [*names, index, index, index], 1)
            lines.append(f"{indent}if {draw.choice([test, f'not ({test})'])}:")
            indent += "    "
        for step in draw.choice([[0], [0], [-1, 0, 1, 2]]):
            lines.append(f"{indent}total += {draw.choice(['source', 'table'])}[{index} + {step}]")
        lines.append(f"{indent}target[{index}] += 1")
    return "\n".join([*lines, "        out[i + 1] = total\n"])


class Checked:
    def __init__(self, values):
        self.values, self.shape, self.strayed = values.copy(), values.shape, False

    def __getitem__(self, k):
        return self.values[k] if 0 <= k < len(self.values) else np.int32(0)

    def __setitem__(self, k, value):
        if 0 <= k < len(self.values):
            self.values[k] = value
        else:
            self.strayed = True


@pytest.mark.parametrize("seed", range(24))
def test_random_indices_stay_in_their_arrays(arch, tmp_path, seed):
    rng = np.random.default_rng(seed)
    entries = rng.integers(1, 1000, LENGTH, dtype=np.int32)
    table = ti.field(int, LENGTH)
    table.from_numpy(entries)
    path = tmp_path / f"indices{seed}.py"
    path.write_text(program(seed).replace("R(", "range("))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(ARRAY=ti.types.ndarray(), I=int, table=table)
    spec.loader.exec_module(module)
    kernel = ti.kernel(module.run)
    plain = {"ARRAY": None, "I": np.int32, "table": Checked(entries)}
    plain["R"] = lambda begin, end: map(np.int32, range(begin, end))
    exec(program(seed), plain)

    for length, p in [(LENGTH, 1), (LENGTH, -2), (20, 5), (LENGTH, EXTREMES[seed % 4])]:
        data = rng.choice([*range(-3, LENGTH + 3), *EXTREMES], 40).astype(np.int32)
        sources, targets = rng.integers(1, 1000, 300, dtype=np.int32), np.zeros(300, np.int32)
        arrays = [targets[100 : 100 + LENGTH], sources[100 : 100 + length], data, 0 * data]
        expected = [Checked(array) for array in arrays]
        with np.errstate(over="ignore"):
            plain["run"](*expected, np.int32(p))
        try:
            kernel(*arrays, p)
            strayed = False
        except ti.TaichiAssertionError:
            strayed = True
        assert strayed == expected[0].strayed
        assert np.array_equal(arrays[3], expected[3].values)
        assert np.array_equal(targets, np.pad(expected[0].values, (100, 200 - LENGTH)))
