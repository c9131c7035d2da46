"""What the short random programs share: a few buffers of scalars, and loops over their shape."""

from buffers import Buffer
from random_statements import Statements

PLAIN = ["field", "field", "ndarray", "array"]


class Short(Statements):
    """A subclass sets `shape`, which has two axes, and writes `write_loops`."""

    def finish(self):
        self.options = {"fast_math": self.fast_math}
        arrays = [buffer.name for buffer in self.buffers if buffer.is_argument]
        parameters = "".join(f", {name}: annotations['{name}']" for name in arrays)
        self.emit(0, "@kernel")
        self.emit(0, f"def run(n: int, u: int{parameters}) -> result_type:")
        self.emit(1, f"return i64({self.write_loops()})")
        self.source = "\n".join(self.lines) + "\n"

    def add(self, role, dtype, shape=None):
        name = f"{role}{len(self.buffers)}"
        self.buffers.append(Buffer(name, role, dtype, shape or self.shape, (), self.pick(PLAIN)))
        return name

    def open_loops(self, kind):
        """Loops that give `i` and `j` every index of the shape. It returns their body's depth."""
        rows, end = self.shape[0], self.pick(["n", self.shape[1]])
        if kind in ("serial", "serial_nest", "while"):
            self.emit(1, "loop_config(serialize=True)")
        if kind in ("serial", "parallel"):
            self.emit(1, f"for i, j in ndrange({rows}, {end}):")
            return 2
        self.emit(1, f"for i in range({rows}):")
        self.before_row()
        if kind == "while":
            self.emit(2, "w0 = i32(0)")
            self.emit(2, f"while w0 < {end}:")
            self.emit(3, "j = w0")
            self.emit(3, "w0 += i32(1)")
        else:
            self.emit(2, f"for j in range({end}):")
        return 3

    def before_row(self):
        pass
