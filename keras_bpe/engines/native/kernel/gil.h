// Gives up Python's global lock, and takes it back.
//
// At exit, Python before 3.14 ends a thread that asks for the lock by unwinding its stack, which
// aborts the process if C++ is on that stack. Here such a thread waits for the end instead.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "interruption.h"

namespace keras_bpe {

namespace py = pybind11;

[[noreturn]] inline void wait_for_exit() {
  while (true) pause();
}

// For a call of Python's C API, out of which nothing else can unwind.
template <class Call>
auto unless_exiting(Call call) {
  try {
    return call();
  } catch (...) {
    wait_for_exit();
  }
}

class WithoutGil {
 public:
  ~WithoutGil() {
    unless_exiting([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Works on any thread.
class WithGil {
 public:
  WithGil() {
    if (!Py_IsInitialized()) wait_for_exit();
    state_ = unless_exiting(PyGILState_Ensure);
  }
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Calls `work(interruption)`, which is stopped if a handler of Python's, as for Ctrl-C, raises.
template <class Work>
void until_a_signal_raises(Work work) {
  Interruption interruption([] {
    const WithGil locked;
    return unless_exiting(PyErr_CheckSignals) != 0;
  });
  try {
    work(interruption);
  } catch (const Interrupted&) {
    throw py::error_already_set();
  }
}

}  // namespace keras_bpe
