import gc
import inspect
import signal
import threading
import weakref

import numpy as np
import pytest

import taichi_like as ti


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


@ti.kernel
def add(x: ti.template(), amount: int):
    for i in x:
        x[i] += amount


@ti.kernel
def add_to_array(x: ti.types.ndarray(), amount: int):
    for i in x:
        x[i] += amount


@ti.kernel
def first(x: ti.template()) -> int:
    return x[0]


def test_nothing_runs_until_the_replay_and_scalars_are_frozen(arch):
    x = ti.field(int, 100)
    amount = 3
    with ti.capture() as step:
        add(x, amount)
        add(x, 1)
        ti.sync()
    amount = 100
    assert x[0] == 0
    done = 0
    for rounds in (1, 0, 7, np.int64(1000)):
        step.replay(rounds)
        done += rounds
        assert (x.to_numpy() == 4 * done).all()
    step.replay()
    assert x[99] == 4 * done + 4


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"autotune": True}], ids=str)
def test_replays_among_plain_launches_draw_the_same_random_numbers(arch, options):
    def simulate(captured):
        ti.init(arch, random_seed=5, **options)
        x, old = ti.field(ti.u32, 3000), ti.field(ti.u32, 3000)
        soa = ti.Vector.field(2, ti.u32, 3000, layout=ti.Layout.SOA)
        array = ti.ndarray(ti.u32, 3000)

        @ti.kernel
        def shake(array: ti.types.ndarray(), factor: ti.u32):
            shared = ti.random(ti.u32)
            for i in x:
                x[i] = x[i] * factor + ti.random(ti.u32) + shared + old[i] + soa[i].y + array[i]
            for i in range(ti.random(ti.u32) % 3000):
                x[i] += ti.u32(1)

        @ti.kernel
        def draw_in_empty_loop(count: int):
            for i in range(count):
                x[i] = ti.random(ti.u32)

        def body():
            old.copy_from(x)
            soa.fill(7)
            shake(array, 3)
            draw_in_empty_loop(0)
            array.fill(0)
            shake(array, 5)
            array.copy_from(old)

        def other_body():
            draw_in_empty_loop(10)

        if captured:
            with ti.capture() as step:
                body()
            with ti.capture() as other:
                other_body()
        for rounds in (1, 1, 5, 150):
            for _ in range(1 if captured else rounds):
                step.replay(rounds) if captured else body()
            if rounds == 5:
                other.replay() if captured else other_body()
                shake(array, 9)
        return x.to_numpy()

    plain = simulate(captured=False)
    assert len(set(plain)) > 2990
    assert np.array_equal(simulate(captured=True), plain)


def test_fills_and_copies_of_every_layout(arch):
    aos = ti.Vector.field(3, ti.f16, (4, 5), offset=(-2, 1))
    soa = ti.Vector.field(3, ti.f16, (4, 5), layout=ti.Layout.SOA)
    columns = ti.Vector.field(3, ti.f16, (4, 5), order="ji")
    scalar, scalar_copy = ti.field(ti.u1, ()), ti.field(ti.u1, ())
    structs = ti.Struct.field({"a": int, "b": float}, shape=3)
    with ti.capture() as step:
        soa.copy_from(aos)
        columns.copy_from(soa)
        aos.fill([1, 2, 3])
        scalar.fill(1)
        scalar_copy.copy_from(scalar)
        structs.fill(2)
    data = np.arange(60, dtype=np.float16).reshape(4, 5, 3)
    aos.from_numpy(data)
    step.replay()
    assert np.array_equal(columns.to_numpy(), data)
    assert (aos.to_numpy() == [1, 2, 3]).all()
    assert scalar_copy[None]
    assert structs[2].b == 2


def test_loop_bounds_in_memory_are_read_at_each_replay(arch):
    x, count = ti.field(int, 10), ti.field(int, ())

    @ti.kernel
    def grow():
        count[None] += 1
        for i in range(count[None]):
            x[i] += 1

    with ti.capture() as step:
        grow()
    step.replay(4)
    assert x.to_numpy().tolist() == [4, 3, 2, 1, 0, 0, 0, 0, 0, 0]


def test_an_empty_capture_replays_at_once(arch):
    x = ti.field(int, 1)
    with ti.capture() as step:
        pass
    step.replay(2**62)
    assert x[0] == 0


def test_what_cannot_be_captured_raises_and_the_capture_goes_on(arch):
    x, y = ti.field(int, 4), ti.field(float, 4)
    v = ti.Vector.field(2, int, 4)
    with ti.capture() as earlier:
        pass
    refusals = [
        (lambda: first(x), here(), "first, which returns a value.*store the value in a field"),
        (lambda: x[0], here(), "reading a field.*read it after"),
        (lambda: x.to_numpy(), here(), "reading a field"),
        (lambda: x.__setitem__(0, 1), here(), "writing a field.*fill"),
        (lambda: x.from_numpy(np.ones(4)), here(), "writing a field"),
        (lambda: x.copy_from(y), here(), "changes the type.*with a kernel"),
        (lambda: v.get_scalar_field(0).fill(1), here(), "one entry"),
        (lambda: ti.ndarray(int, 4), here(), "making a field or an ndarray.*make it before"),
        (lambda: ti.field(int, 4), here(), "making a field"),
        (lambda: ti.capture().__enter__(), here(), "another capture"),
        (lambda: earlier.replay(), here(), "a replay"),
    ]
    with ti.capture() as step:
        for action, place, cause in refusals:
            with pytest.raises(ti.CaptureError, match=cause) as caught:
                action()
            assert str(caught.value).startswith(place + ": ")
        add(x, 1)
    step.replay(2)
    assert first(x) == 2


def test_misuse_of_the_object(arch):
    step = ti.capture()
    with pytest.raises(ti.CaptureError, match="nothing is recorded"):
        step.replay()
    with step:
        pass
    with pytest.raises(ti.CaptureError, match="only one block"), step:
        pass
    for rounds in (-1, 1.5, "2", 2**63):
        with pytest.raises(ValueError, match="a count, a whole number"):
            step.replay(rounds)


def test_an_exception_ends_the_capture_and_spoils_it(arch):
    x = ti.field(int, 4)
    with pytest.raises(KeyError), ti.capture() as step:
        add(x, 1)
        raise KeyError
    add(x, 10)
    with pytest.raises(ti.CaptureError, match="its block ended with KeyError"):
        step.replay()
    assert x[0] == 10


def test_a_placed_field_may_get_its_memory_inside_the_block(arch):
    x = ti.field(int)
    ti.root.dense(ti.i, 4).place(x)
    with ti.capture() as step:
        add(x, 2)
    step.replay(3)
    assert x[3] == 6


def test_fields_and_ndarrays_live_as_long_as_the_capture(arch):
    x, array, result = ti.field(int, 1000), ti.ndarray(int, 1000), ti.field(int, 1000)

    @ti.kernel
    def gather(x: ti.template(), array: ti.types.ndarray()):
        for i in x:
            result[i] = x[i] + array[i]

    with ti.capture() as step:
        add(x, 1)
        add_to_array(array, 10)
        gather(x, array)
    del x, array
    gc.collect()
    successors = [ti.ndarray(int, 1000) for _ in range(2)]
    step.replay(3)
    assert (result.to_numpy() == 33).all()
    assert not any(array.to_numpy().any() for array in successors)
    held = ti.memory_stats().in_use_bytes
    del step
    assert held - ti.memory_stats().in_use_bytes >= 8000


@pytest.mark.ti_archs("cpu")
def test_a_numpy_array_is_used_in_place_and_kept(arch):
    array = np.zeros(10, np.int32)
    with ti.capture() as step:
        add_to_array(array[::2], 1)
    alive = weakref.ref(array)
    del array
    step.replay(2)
    assert alive().tolist() == [2, 0] * 5
    del step
    assert alive() is None


@pytest.mark.ti_archs("cuda")
def test_a_gpu_refuses_numpy_arrays(arch):
    with ti.capture(), pytest.raises(ti.CaptureError, match="pass it an ndarray"):
        add_to_array(np.zeros(10, np.int32), 1)


def test_destroying_a_tree_frees_it_and_spoils_only_its_captures(arch):
    builder = ti.FieldsBuilder()
    doomed, kept = ti.field(int), ti.field(int, 4)
    builder.dense(ti.i, 1000).place(doomed)
    tree = builder.finalize()
    with ti.capture() as spoilt:
        add(doomed, 1)
    with ti.capture() as sound:
        add(kept, 1)
    spoilt.replay()
    held = ti.memory_stats().in_use_bytes
    tree.destroy()
    assert held - ti.memory_stats().in_use_bytes >= 4000
    with pytest.raises(ti.CaptureError, match="destroyed with its tree"):
        spoilt.replay()
    sound.replay()
    assert kept[0] == 1


def test_a_capture_ends_with_its_runtime(arch):
    x = ti.field(int, 4)
    with ti.capture() as step:
        add(x, 1)
    step.replay()
    with ti.capture() as interrupted:
        ti.init(arch)
    for capture in (step, interrupted):
        with pytest.raises(ti.CaptureError, match="ended its runtime"):
            capture.replay()


def test_other_threads_launch_as_usual(arch):
    x, y = ti.field(int, 4), ti.field(int, 4)
    seen = []

    def meanwhile():
        add(y, 5)
        seen.append(y[0])
        with pytest.raises(ti.CaptureError, match="has not ended"):
            step.replay()
        seen.append("refused")

    with ti.capture() as step:
        add(x, 1)
        thread = threading.Thread(target=meanwhile)
        thread.start()
        thread.join()
    threads = [threading.Thread(target=step.replay, args=(50,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (seen, x[0], y[0]) == ([5, "refused"], 150, 5)


@pytest.mark.ti_init(debug=True)
def test_a_failed_assertion_stops_the_replay(arch):
    x = ti.field(int, 1)

    @ti.kernel
    def check():
        assert x[0] < 3, "too far"

    with ti.capture() as step:
        add(x, 1)
        check()
    with pytest.raises(AssertionError, match="too far"):
        step.replay(10)
    assert x[0] == 3


def test_prints_come_in_each_round(arch, capsys):
    x = ti.field(int, 1)

    @ti.kernel
    def show():
        print(x[0])

    with ti.capture() as step:
        add(x, 1)
        show()
    assert capsys.readouterr().out == ""
    step.replay(3)
    assert capsys.readouterr().out == "1\n2\n3\n"


@pytest.mark.ti_init(kernel_profiler=True)
def test_the_profiler_sees_each_round(arch):
    x = ti.field(int, 4)
    with ti.capture() as step:
        add(x, 1)
    step.replay(5)
    assert ti.profiler.query_kernel_profiler_info("add").counter == 5


def test_a_signal_ends_a_replay_between_rounds(arch):
    x, y = ti.field(int, 1), ti.field(int, 1)
    with ti.capture() as step:
        add(x, 1)
        add(y, 1)
    step.replay()
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            step.replay(2**60)
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert x[0] == y[0] > 0
