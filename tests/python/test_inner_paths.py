"""Taichi's inner modules. Each program has an interpreter of its own, as the alias is for good."""

import pytest

import taichi_like as ti


@pytest.fixture
def as_taichi(run_program):
    return lambda source: run_program("\n        ti.install_as_taichi()" + source)


def test_public_names_are_found_where_editors_import_them_from(as_taichi):
    as_taichi(
        """
        import taichi.math.mathimpl as shaders
        from taichi.lang import cuda, field, impl
        from taichi.lang.field import ScalarField
        from taichi.lang.kernel_impl import kernel
        from taichi.lang.ops import bit_shl, mod, sqrt
        from taichi.lang.simt import warp
        from taichi.lang.simt.block import SharedArray
        from taichi.ui.gui import rgb_to_hex

        assert (cuda, field, ScalarField) == (ti.cuda, ti.field, ti.ScalarField)
        assert (warp, SharedArray) == (ti.simt.warp, ti.simt.block.SharedArray)
        assert (impl.grouped, rgb_to_hex) == (ti.grouped, ti.rgb_to_hex)
        assert ti.lang.matrix.Vector is ti.Vector and shaders.mod is ti.math.mod

        @kernel
        def mixed(n: int) -> float:
            return sqrt(bit_shl(n, 2)) + mod(n, 5) + shaders.clamp(n, 0, 1)

        assert mixed(9) == 11
        """
    )


def test_a_star_import_brings_only_that_modules_names(as_taichi):
    as_taichi(
        """
        import random
        from taichi.lang.matrix import *

        assert Vector is ti.Vector and random.__name__ == "random"
        try:
            import taichi.lang.ast
        except ModuleNotFoundError as error:
            print(error)
        else:
            raise SystemExit("the compiler's own modules have no counterpart")
        """
    )


def test_they_are_no_part_of_the_package_itself():
    assert not hasattr(ti.lang, "ops") and not hasattr(ti.lang.impl, "get_runtime")


def test_the_runtime_tells_whether_and_how_it_was_started(as_taichi):
    as_taichi(
        """
        from taichi._lib import core
        from taichi.lang.impl import current_cfg, get_runtime
        from taichi.lang.misc import is_arch_supported, is_extension_supported

        assert get_runtime().default_fp == ti.f32 and get_runtime().prog is None
        ti.init(ti.cpu, default_fp=ti.f64, random_seed=7)
        assert core.arch_name(get_runtime().prog.config().arch) == ti.cpu.name
        assert (get_runtime().default_fp, current_cfg().random_seed) == (ti.f64, 7)
        assert is_arch_supported(getattr(core.Arch, ti.cpu.name))
        assert not is_arch_supported(ti.metal)
        assert is_arch_supported(ti.cuda) == core.with_cuda() and not core.with_metal()
        assert is_extension_supported(ti.cpu, ti.extension.sparse)
        assert not is_extension_supported(ti.cpu, ti.extension.mesh)
        """
    )


def test_types_are_made_recognised_and_converted(as_taichi):
    as_taichi(
        """
        import numpy as np
        from taichi.lang.matrix import MatrixType, VectorType
        from taichi.lang.struct import StructType
        from taichi.lang.util import to_numpy_type, to_taichi_type

        assert VectorType(2, ti.i32)(1.5, 2).to_list() == [1, 2]
        assert MatrixType(2, 3, 2, ti.f32).field(shape=4).to_numpy().shape == (4, 2, 3)
        assert isinstance(ti.math.vec3, VectorType) and not isinstance(ti.math.mat3, VectorType)
        assert isinstance(ti.types.struct(mass=float), StructType)
        assert to_numpy_type(ti.u16) is np.uint16 and to_taichi_type(np.float64) is ti.f64
        """
    )


def test_angles_and_directions(as_taichi):
    as_taichi(
        """
        import numpy as np
        from taichi.ui.utils import euler_to_vec, vec_to_euler

        assert np.allclose(euler_to_vec(np.pi / 2, np.pi / 6), [0.75**0.5, 0.5, 0])
        assert np.allclose(vec_to_euler(3 * euler_to_vec(-2.5, 0.4)), [-2.5, 0.4])
        assert vec_to_euler(ti.Vector([0, 2, 0])) == (0, np.pi / 2)
        """
    )
