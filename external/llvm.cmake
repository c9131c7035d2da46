# Defines taichi_like_llvm: the parts of LLVM 22 that the JIT needs, linked statically.
# llvm-config is used because LLVM's CMake package demands libraries that we never link.

function(taichi_like_is_llvm_22 result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^22\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(TAICHI_LIKE_LLVM_CONFIG NAMES llvm-config-22 llvm-config
             HINTS /usr/lib/llvm-22/bin VALIDATOR taichi_like_is_llvm_22)

function(taichi_like_ask_llvm result)
  execute_process(COMMAND ${TAICHI_LIKE_LLVM_CONFIG} ${ARGN} RESULT_VARIABLE status
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "LLVM 22 with its static libraries was not found. Install llvm-22-dev "
                        "(scripts/setup does), or pass -DTAICHI_LIKE_LLVM_CONFIG=<llvm-config>.")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

taichi_like_ask_llvm(TAICHI_LIKE_LLVM_VERSION --version)
taichi_like_ask_llvm(llvm_headers --includedir)
# The tests emit code for both CPU families. The product keeps only its host's back end.
taichi_like_ask_llvm(llvm_libraries --link-static --libfiles orcjit x86codegen x86asmparser
                     aarch64codegen nvptx passes linker bitreader bitwriter irreader)

find_library(TAICHI_LIKE_ZLIB z)
find_library(TAICHI_LIKE_ZSTD NAMES libzstd.a zstd)
if(NOT TAICHI_LIKE_ZLIB OR NOT TAICHI_LIKE_ZSTD)
  message(FATAL_ERROR "LLVM needs zlib and zstd. Install zlib1g-dev and libzstd-dev.")
endif()

add_library(taichi_like_llvm INTERFACE)
target_include_directories(taichi_like_llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(taichi_like_llvm INTERFACE ${llvm_libraries} ${TAICHI_LIKE_ZLIB}
                      ${TAICHI_LIKE_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
