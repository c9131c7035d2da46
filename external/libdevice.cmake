# Sets TAICHI_LIKE_LIBDEVICE, NVIDIA's GPU math library as bitcode, and TAICHI_LIKE_LIBDEVICE_LICENSE.
# The pinned nvidia-nvvm package comes before a toolkit, so that builds are reproducible.

if(Python_EXECUTABLE)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.metadata as m; print(*{f.locate().parent for f in m.files('nvidia-nvvm')}, sep=';')"
    OUTPUT_VARIABLE nvvm_folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

find_file(TAICHI_LIKE_LIBDEVICE libdevice.10.bc
          HINTS ${nvvm_folders} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /usr/lib/nvidia-cuda-toolkit
          PATH_SUFFIXES nvvm/libdevice libdevice)
if(NOT TAICHI_LIKE_LIBDEVICE)
  message(FATAL_ERROR "libdevice.10.bc was not found. Install nvidia-nvvm with pip (scripts/setup "
                      "does), or pass -DTAICHI_LIKE_LIBDEVICE=<file> from a CUDA toolkit.")
endif()

cmake_path(GET TAICHI_LIKE_LIBDEVICE PARENT_PATH libdevice_folder)
find_file(TAICHI_LIKE_LIBDEVICE_LICENSE NAMES License.txt EULA.txt
          HINTS ${nvvm_folders} ${libdevice_folder}/../.. NO_DEFAULT_PATH)
