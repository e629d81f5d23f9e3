// Gives up Python's global lock, and takes it back.
//
// At exit, Python before 3.14 ends a thread that asks for the lock by unwinding its stack, which
// aborts the process if C++ is on that stack. Here such a thread waits for the end instead.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <string>
#include <string_view>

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

inline std::string call_with_bytes(const py::function& function, std::string_view bytes) {
  const WithGil locked;
  const py::bytes argument(bytes);
  PyObject* result =
      unless_exiting([&] { return PyObject_CallOneArg(function.ptr(), argument.ptr()); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(result);
}

}  // namespace keras_bpe
