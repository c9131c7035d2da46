"""Random parallel loops whose iterations share a place, or read what an earlier one wrote.

Their results are those of running in order. Some are long, so that threads would race.
"""

from random_short import Short


class Orders(Short):
    def __init__(self, seed, on_cpu):
        super().__init__(seed)
        long = 6000 if on_cpu else 700
        self.shape = self.pick([(1, 70), (3, 200), (1, 700), (1, long), (long // 50, 50)])
        self.dtype = self.pick(["i32", "i32", "f32", "f64", "i64", "u32"])
        self.terms = self.add("input", self.dtype)
        self.written = self.add("output", self.dtype)
        self.places = self.add("total", self.dtype, (4,))
        self.finish()

    def write_loops(self):
        t = self.dtype
        self.emit(1, f"v0, v1, v2, where = {t}(1), {t}(2), {t}(3), i32(-1)")
        kinds = [self.spelled_reduction] * 3 + [self.argmax, self.carry, self.recurrence]
        kinds = self.random.sample(kinds, self.pick([1, 1, 2]))
        if self.shape[0] == 1:
            self.emit(1, f"for j in range({self.pick(['n', self.shape[1]])}):")
            self.emit(2, "i = 0")
        else:
            self.open_loops("parallel")
        self.emit(2, f"term = {self.terms}[i, j]")
        for k, kind in enumerate(kinds):
            depth = 2 + self.chance(0.3)
            if depth == 3:
                self.emit(2, f"if {self.pick(['term > 2', 'j % 3 != 0', 'j >= u'])}:")
            kind(depth, self.pick([f"v{k}", f"{self.places}[{k}]", f"{self.places}[u - {k}]"]))
        return "i64(v0) * i64(1000003) + i64(v1) * i64(1009) + i64(where)"

    def rare(self):
        """A term whose extremes are met once or twice, far from the ends."""
        return f"(term + {self.dtype}((j * 7 + i * 353) % 1999))"

    def spelled_reduction(self, depth, place):
        t, rare = self.dtype, self.rare()
        factor = f"({t}(-1) if term < 0 else {t}(1))" if t[0] == "f" else f"(term | {t}(1))"
        forms = [f"{place} + term", f"term + {place}", f"{place} - term", f"{place} * {factor}"]
        forms += [f"{place} + term * {t}(3)", f"{place} + term + {t}(1)"]
        forms += [f"greater({place}, {rare})", f"lesser(-{rare}, {place})"]
        forms += [f"({rare} if {rare} > {place} else {place})"]
        if self.chance(0.15):
            self.emit(depth, f"{place} *= {factor}")
        elif self.chance(0.2):
            self.emit(depth, f"if {self.pick([f'{rare} > {place}', f'{place} <= {rare}'])}:")
            self.emit(depth + 1, f"{place} = {rare}")
        else:
            self.emit(depth, f"{place} = {self.pick(forms)}")

    def argmax(self, depth, place):
        self.emit(depth, f"if {self.rare()} {self.pick(['>', '>='])} {place}:")
        self.emit(depth + 1, f"{place} = {self.rare()}")
        self.emit(depth + 1, "where = i32(i) * n + i32(j)")

    def carry(self, depth, place):
        """Each iteration sees what the one before left."""
        self.emit(depth, f"{self.written}[i, j] = {place}")
        forms = ["term", f"{place} + term", f"term - {place}"]
        self.emit(depth, f"{place} = {self.pick(forms)}")

    def recurrence(self, depth, place):
        down, along = self.pick([(0, 1), (0, 1), (0, 3), (0, 40), (1, 0), (1, 1)])
        down *= self.shape[0] > 1
        along += not (down or along)
        own, earlier = f"{self.written}[i, j]", f"{self.written}[i - {down}, j - {along}]"
        self.emit(depth, f"if 0 <= i - {down} and 0 <= j - {along}:")
        forms = [f"+= {earlier}", f"= {earlier} + term", f"= greater({own}, {earlier})"]
        self.emit(depth + 1, f"{own} {self.pick(forms)}")
