// Lets an op, on any of TensorFlow's threads, have Python compile its tokenizer.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>

#include "gil.h"

namespace keras_bpe {

class Compiler {
 public:
  // Takes `_Compiler` of registry.py. It is never freed, since ops outlive modules.
  static void open(py::object in_python) {
    in_python_ = in_python.release();
    pthread_atfork(nullptr, nullptr, [] { visitors_ = 0; });
    py::module_::import("atexit").attr("register")(py::cpp_function(close));
  }

  template <class Result>
  static Result compile(const char* part, const std::string& description) {
    const Visit visit;
    if (closed_) throw std::runtime_error("Python is shutting down.");
    const WithGil locked;
    try {
      return in_python_.attr(part)(py::bytes(description)).cast<Result>();
    } catch (const py::error_already_set& error) {
      if (error.matches(PyExc_MemoryError)) throw std::bad_alloc();
      const bool is_ours = error.matches(PyExc_ValueError);
      const std::string reason = is_ours ? py::str(error.value()) : py::repr(error.value());
      // An op can only fail, so Ctrl-C is raised again once TensorFlow has returned.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw std::invalid_argument(reason);
    }
  }

 private:
  struct Visit {
    Visit() { ++visitors_; }
    ~Visit() { --visitors_; }
  };

  // Python ends the threads that it finds running its code at exit. TensorFlow's must not be.
  static void close() {
    closed_ = true;
    const WithoutGil unlocked;
    while (visitors_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  static inline py::handle in_python_;
  static inline std::atomic<int> visitors_ = 0;
  static inline std::atomic<bool> closed_ = false;
};

}  // namespace keras_bpe
