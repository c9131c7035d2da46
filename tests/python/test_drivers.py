"""Whole programs, and the doctor, over the fake driver of tests/fake_cuda."""

import json
import os
import platform
from pathlib import Path

import pytest

FAKES = Path(__file__).parents[2] / os.environ.get("TEST_BUILD", "build") / "fake_cuda"
TARGET = "sbsa" if platform.machine() == "aarch64" else "x86_64"
TOOLKIT_STUB = Path(f"/usr/local/cuda/targets/{TARGET}-linux/lib/stubs/libcuda.so")
DOCTOR = """
    import runpy, sys
    sys.argv[1:] = {}
    runpy.run_module("taichi_like", run_name="__main__")
"""


@pytest.fixture
def on_fake(run_program, monkeypatch):
    if not (FAKES / "current" / "libcuda.so.1").exists():
        pytest.skip("the fake driver is not built; run scripts/setup --tests")
    for name in [name for name in os.environ if name.startswith("TI_")]:
        monkeypatch.delenv(name)

    def run(source, fake="", library="current", **variables):
        return run_program(source, LD_LIBRARY_PATH=FAKES / library, FAKE_CUDA=fake, **variables)

    return run


def test_doctor_reports_the_probe_the_pool_and_the_cards_health(on_fake):
    output = on_fake(DOCTOR.format(["doctor", "--json"]), TI_ARCH="cpu", TI_MEMORY_POOL="managed")
    report = json.loads(output.stdout)
    assert report["versions"]["llvm"].startswith("22.")
    assert report["environment"]["TI_ARCH"] == "cpu"
    assert report["cpu"]["usable"]
    assert "sse4_2" in report["cpu"]["features"]
    cuda = report["cuda"]
    assert cuda["usable"]
    assert Path(cuda["driver_path"]).samefile(FAKES / "current" / "libcuda.so.1")
    assert (cuda["driver_version"], cuda["ptx_version"]) == ([13, 0], [9, 0])
    assert (cuda["pool"], cuda["pool_reason"]) == ("managed", "it was asked for")
    assert report["nvml"] == {
        "driver_release": "580.0.1",
        "power_limit_watts": 250,
        "power_watts": None,
        "temperature_celsius": 83,
        "throttled_by": ["power limit"],
    }


def test_doctor_in_words(on_fake):
    def lines(*arguments, **variables):
        output = on_fake(DOCTOR.format(["doctor"]), *arguments, **variables).stdout
        return [" ".join(line.split()) for line in output.splitlines()]

    assert {"compute_capability 8.6", "total 8.00 GiB", "throttled_by power limit"} <= set(lines())
    broken = lines("fail=cuInit:803")
    assert broken[broken.index("cuda:") + 1] == "usable no"
    assert "SYSTEM_DRIVER_MISMATCH" in broken[broken.index("cuda:") + 2]
    assert any("reason TI_DEBUG=perhaps is not" in line for line in lines(TI_DEBUG="perhaps"))


def test_driver_without_the_pool_functions(on_fake):
    on_fake(
        """
        ti.init(arch=ti.cuda, enable_fallback=False)
        info = ti.device_info()
        assert (info.memory_pools, info.pool, info.ptx_version) == (False, "device", (7, 8))
        """,
        "driver_version=11080",
        library="without_pools",
    )


@pytest.mark.skipif(not TOOLKIT_STUB.exists(), reason="needs the CUDA toolkit")
def test_the_toolkits_stub_is_not_taken_for_a_driver(run_program, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(TOOLKIT_STUB)
    result = run_program("ti.init(arch=ti.gpu)", LD_LIBRARY_PATH=tmp_path, TI_ARCH="")
    (line,) = result.stderr.splitlines()
    assert "running on the CPU" in line
    assert "the toolkit's stub" in line


def test_a_forked_child_is_told_to_spawn_and_can_use_the_cpu(on_fake):
    result = on_fake("""
        import os, sys
        ti.init(arch=ti.cuda)
        if os.fork() == 0:
            for action in (ti.sync, lambda: ti.init(arch=ti.gpu)):
                try:
                    action()
                except ti.DeviceLostError as error:
                    print(error)
            ti.init(arch=ti.cpu)
            sys.exit(0)
        assert os.wait()[1] == 0
        ti.sync()
    """)
    assert result.stdout.count("Use the 'spawn' start method") == 2


def test_a_fault_names_its_kernel_and_the_program_ends_on_the_cpu(on_fake):
    result = on_fake(
        """
        @ti.kernel
        def scribble(x: ti.template()):
            for i in x:
                x[i] = i

        ti.init(arch=ti.cuda)
        on_gpu = ti.field(ti.i32, shape=8)
        scribble(on_gpu)
        try:
            on_gpu.to_numpy()
        except ti.DeviceLostError as error:
            print(error)

        ti.init(arch=ti.gpu)
        on_cpu = ti.field(ti.i32, shape=3)
        scribble(on_cpu)
        assert on_cpu.to_numpy().tolist() == [0, 1, 2]
        """,
        "faulting_kernel=*",
    )
    assert "Kernels in flight: 'scribble'" in result.stdout
    assert "debug=True" in result.stdout
    (warning,) = result.stderr.splitlines()
    assert "running on the CPU" in warning


def test_a_program_exits_cleanly_with_a_fault_that_nobody_saw(on_fake):
    result = on_fake(
        """
        ti.init(arch=ti.cuda)
        x = ti.field(ti.i32, shape=8)

        @ti.kernel
        def scribble():
            x[0] = 1

        scribble()
        """,
        "faulting_kernel=*",
    )
    assert result.stderr == ""


@pytest.mark.parametrize("driver", [11000, 11080, 12040])
def test_an_old_driver_gets_ptx_that_it_takes(on_fake, driver):
    on_fake(
        """
        ti.init(arch=ti.cuda, enable_fallback=False)
        x = ti.field(ti.f32, shape=8)

        @ti.kernel
        def wave():
            for i in x:
                x[i] = ti.sin(x[i])

        wave()
        ti.sync()
        """,
        f"driver_version={driver} 75=9 76=0",  # an sm_90 card
    )


def test_reset_gives_back_the_pool_and_keeps_the_gpus_context(on_fake):
    on_fake("""
        import ctypes

        def is_active():
            flags, active = ctypes.c_uint(), ctypes.c_int()
            driver = ctypes.CDLL("libcuda.so.1")
            driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
            return bool(active.value)

        ti.init(arch=ti.cuda, enable_fallback=False)
        free = ti.device_info().free_bytes
        ti.ndarray(ti.u8, 100 << 20)
        ti.reset()
        assert is_active()
        ti.init(arch=ti.cuda, enable_fallback=False)
        assert ti.device_info().free_bytes == free
        ti.empty_cache()
        ti.init(arch=ti.cpu)
        assert is_active()
        ti.empty_cache()
        assert not is_active()
    """)


CAPTURE = """
    import pytest

    ti.init(arch=ti.cuda, enable_fallback=False)
    x = ti.field(ti.f32, shape=8)

    @ti.kernel
    def shake():
        for i in x:
            x[i] += ti.random()

    with ti.capture() as step:
        x.fill(0)
        shake()
"""


def test_a_replay_is_a_graph_unless_the_host_must_watch_it(on_fake):
    refused = """
    with pytest.raises(ti.DeviceError, match="cuGraphLaunch"):
        step.replay()
    shake()
    """
    on_fake(CAPTURE + refused, "fail=cuGraphLaunch:1")
    for watcher in ("TI_DEBUG", "TI_KERNEL_PROFILER", "TI_CHECK_OUT_OF_BOUND"):
        on_fake(CAPTURE + "    step.replay(3)", "fail=cuGraphLaunch:1", **{watcher: 1})


def test_a_fault_in_a_replay_names_its_kernels(on_fake):
    faults = """
    with pytest.raises(ti.DeviceLostError, match="'shake'"):
        step.replay(10**6)
    """
    on_fake(CAPTURE + faults, "faulting_kernel=kernel_shake_0")


def test_loops_whose_threads_work_together_compile_as_written(on_fake):
    on_fake("""
        ti.init(ti.cuda, enable_fallback=False)
        x, total = ti.field(ti.f32, 1 << 21), ti.field(ti.f32, ())

        @ti.kernel
        def together():
            for i in x:
                staged = ti.simt.block.SharedArray(16384, ti.f32)
                staged[i % 128] = x[i]
                ti.simt.block.sync()
                total[None] += staged[127 - i % 128]
            for i in x:
                x[i] = ti.simt.warp.shfl_xor_f32(-1, x[i], 1)

        together()
        made = together.inspect()
        assert [loop.lanes for loop in made.loops] == [1, 1]
        assert made.assembly.count(".maxntid 128") == 2
        assert made.assembly.count("barrier.sync") == made.assembly.count("shfl.sync") == 1
        ti.algorithms.parallel_sort(x, ti.ndarray(ti.math.vec3, 1 << 21))
    """)


def test_a_gpu_array_is_copied_to_a_cpu_kernel_and_back(on_fake):
    on_fake("""
        import numpy as np

        class OnGpu:
            def __init__(self, grid):
                self.capsule = grid.__dlpack__()
            def __dlpack__(self, **options):
                return self.capsule
            def __dlpack_device__(self):
                return 2, 0

        @ti.kernel
        def add(target: ti.types.ndarray(), source: ti.types.ndarray()):
            for i in target:
                target[i] += source[i]

        ti.init(ti.cuda, enable_fallback=False)
        pairs = ti.Vector.field(2, ti.i32, 3)
        pairs.from_numpy(np.arange(6).reshape(3, 2))
        left, right = (OnGpu(pairs.get_scalar_field(k)) for k in range(2))
        ti.init(ti.cpu)
        add(left, right)
        add(right, left)
        result = np.zeros(3, np.int32)
        add(result, right)
        assert result.tolist() == [2, 8, 14], result
        try:
            with ti.capture():
                add(left, result)
        except ti.CaptureError:
            pass
        else:
            raise AssertionError
    """)


def test_a_tensor_need_not_lie_on_torchs_current_gpu(on_fake):
    """The stand-in has the rule of torch's that matters here: it exports from one GPU alone."""
    source = """
        import contextlib, sys
        from types import SimpleNamespace

        current = [0]

        @contextlib.contextmanager
        def device(gpu):
            current.append(gpu)
            yield
            current.pop()

        class Tensor:
            requires_grad = False
            is_neg = lambda self: False
            detach = lambda self: self
            __dlpack_device__ = lambda self: array.__dlpack_device__()

            def __dlpack__(self, **options):
                if current[-1] != self.__dlpack_device__()[1]:
                    raise BufferError("another GPU is current")
                return array.__dlpack__(**options)

        sys.modules["torch"] = SimpleNamespace(
            Tensor=Tensor,
            cuda=SimpleNamespace(device=device, is_initialized=lambda: False),
            _C=SimpleNamespace(DisableTorchFunction=contextlib.nullcontext),
        )
        ti.init(ti.cuda, device_id=1, enable_fallback=False)
        array = ti.ndarray(int, 2)

        @ti.kernel
        def mark(x: ti.types.ndarray()):
            x[1] = 5

        mark(Tensor())
        print(array.to_numpy(), current)
    """
    assert on_fake(source, "emulate=90 device_count=2").stdout == "[0 5] [0]\n"
