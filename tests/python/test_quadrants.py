"""What answers `import quadrants`. Each program has an interpreter of its own."""

import pytest


@pytest.fixture
def as_quadrants(run_program):
    start = "\n        ti.install_as_taichi()\n        import pytest, quadrants as qd"
    return lambda source, **variables: run_program(start + source, **variables)


def test_its_spellings_and_variables(as_quadrants):
    as_quadrants(
        """
        from quadrants.algorithms import sort_scratch_slots
        from quadrants.lang.exception import QuadrantsCompilationError

        qd.init(arch=qd.cpu, src_ll_cache=False, ad_stack_experimental_enabled=True)
        assert qd.cfg.debug and sort_scratch_slots(1) > 0
        bins = qd.tensor(qd.i32, (4,))

        @qd.kernel(fastcache=True, graph=True)
        def count(bins: qd.Tensor, n: qd.i32) -> None:
            qd.loop_config(name="counting")
            for i in range(n):
                bins[i % 4] += 1

        count(bins, 400_000)
        assert bins.to_numpy().tolist() == [100_000] * 4

        @qd.kernel
        def smaller_first() -> float:
            return qd.sym_eig(qd.Matrix([[5.0, 0.0], [0.0, 2.0]]))[0][0]

        assert smaller_first() == pytest.approx(2)

        @qd.func(requires_top_level=True)
        def whole():
            pass

        @qd.kernel
        def nested():
            for i in range(3):
                whole()

        with pytest.raises(QuadrantsCompilationError, match="requires_top_level"):
            nested()
        """,
        QD_DEBUG=1,
    )


def test_what_is_unbuilt_is_named(as_quadrants):
    as_quadrants(
        """
        with pytest.raises(NotImplementedError, match="clock_counter"):
            qd.clock_counter()
        with pytest.raises(NotImplementedError, match="checkpoints"):
            qd.kernel(checkpoints=True)
        with pytest.raises(AttributeError, match="quadrants.nothing"):
            qd.nothing
        with pytest.raises(ModuleNotFoundError, match="quadrants.lang.nothing"):
            import quadrants.lang.nothing
        """
    )


def test_a_patched_materialize_runs_before_a_new_field_is_first_used(as_quadrants):
    as_quadrants(
        """
        from quadrants.lang.impl import PyQuadrants

        waiting, cleared = [], []
        materialize, clear = PyQuadrants.materialize, PyQuadrants.clear

        def fill_late(self):
            materialize(self)
            while waiting:
                field, value = waiting.pop()
                field.fill(value)
            self.prog.synchronize()

        PyQuadrants.materialize = fill_late
        PyQuadrants.clear = lambda self: (cleared.append(1), clear(self))

        def constant(value):
            waiting.append((qd.field(qd.i32, ()), value))
            return waiting[-1][0]

        @qd.kernel
        def read(field: qd.Template) -> int:
            return field[None]

        qd.init(arch=qd.cpu)
        assert read(constant(3)) == 3
        assert read(constant(4)) == 4
        assert constant(5)[None] == 5
        assert constant(6).to_numpy(copy=False) == 6
        cleared.clear()
        qd.reset()
        assert cleared
        """
    )


def test_a_target_tape_sees_each_launch_and_can_run_its_adjoint(as_quadrants):
    as_quadrants(
        """
        qd.init(arch=qd.cpu)
        x, y = (qd.tensor(qd.f32, (3,), needs_grad=True, fill=2) for _ in range(2))

        @qd.kernel
        def cube(x: qd.Tensor, y: qd.Tensor):
            for i in x:
                y[i] = x[i] ** 3

        class Log(list):
            def insert(self, kernel, args):
                self.append((kernel, args))

        log = qd.lang.impl.get_runtime().target_tape = Log()
        cube(x, y)
        qd.lang.impl.get_runtime().target_tape = None
        cube(x, y)
        ((kernel, args),) = log
        y.grad.fill(1)
        kernel.grad(*args)
        assert kernel.func.__name__ == "cube" and x.grad.to_numpy().tolist() == [12] * 3
        """
    )


def test_a_replaced_logger_gets_our_warnings(as_quadrants):
    result = as_quadrants(
        """
        heard = []
        qd._logging.warn = heard.append
        qd.init(arch=qd.metal)
        assert len(heard) == 1 and "metal" in heard[0]
        """
    )
    assert "metal" not in result.stderr
