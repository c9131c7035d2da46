// Lets other Python threads run while this object lives.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace taichi_like::python {

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (__cxxabiv1::__forced_unwind&) {
      // Python is ending, and has told this daemon thread to exit. Unwinding from a destructor
      // would abort the process, so the thread sleeps instead.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace taichi_like::python
