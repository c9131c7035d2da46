"""Kernels that are defined in IPython's timed cells."""

PROGRAM = """
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    KERNEL = "@ti.kernel\\ndef value() -> int:\\n    return {}\\n"
    FACTORY = "def make():\\n    " + KERNEL.replace("\\n", "\\n    ") + "return value"
    for cell in [
        "import taichi_like as ti\\nti.init(ti.cpu)\\nseen = []",
        "%%time\\n\\n" + KERNEL.format(1) + "first = value",
        "%%time\\n" + KERNEL.format(2) + "seen.append(value())",
        "seen.append(first())",
        "%%time\\n" + FACTORY.format(3) + "\\nearlier = make",
        "%%time\\n" + FACTORY.format(4) + "\\nseen.append(earlier()())",
        "seen.append(make()())",
        "%%timeit -n1 -r1\\n" + KERNEL.format(5) + "seen.append(value())",
        "%%time\\n" + KERNEL.format("1.5 & 1") + "value()",
    ]:
        shell.run_cell(cell, store_history=True)
    assert shell.user_ns["seen"] == [2, 1, 3, 4, 5]
"""


def test_each_kernel_gets_the_source_of_its_own_cell(run_program, tmp_path):
    assert "return 1.5 & 1" in run_program(PROGRAM, IPYTHONDIR=tmp_path).stdout
