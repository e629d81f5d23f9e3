// `SingleCalls` of engines/interface.py.
//
// pybind11 takes as long to match a call's arguments as the kernel does to encode a line. So these
// are plain C functions of one argument, and all else is bound beforehand.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "python_calls.h"

namespace keras_bpe {

struct SingleCalls {
  std::shared_ptr<SharedEncoder> encoder;
  Array<bool> allowed;
  Need need;
  std::vector<int32_t> refused;  // Ascending.
  py::object usable_cores;

  static py::tuple make(std::shared_ptr<SharedEncoder> encoder, Array<bool> allowed,
                        py::handle need, std::vector<int32_t> refused, py::object usable_cores) {
    static PyMethodDef methods[] = {{"ids", call<&SingleCalls::ids>, METH_O, nullptr},
                                    {"count", call<&SingleCalls::count>, METH_O, nullptr},
                                    {"spans", call<&SingleCalls::spans>, METH_O, nullptr}};
    const py::capsule self(
        new SingleCalls{encoder, allowed, to_need(need), std::move(refused), usable_cores},
        [](void* it) { delete static_cast<SingleCalls*>(it); });
    const auto bound = [&](PyMethodDef& method) {
      return py::reinterpret_steal<py::object>(PyCFunction_New(&method, self.ptr()));
    };
    return py::make_tuple(bound(methods[0]), bound(methods[1]), bound(methods[2]));
  }

 private:
  template <py::object (SingleCalls::*kMethod)(const Document&) const>
  static PyObject* call(PyObject* self, PyObject* text) {
    const auto* calls = static_cast<const SingleCalls*>(PyCapsule_GetPointer(self, nullptr));
    try {
      return (calls->*kMethod)(to_document(text, 0)).release().ptr();
    } catch (const std::exception&) {
      // A function of pybind11's turns it into the usual exception of Python's.
      const py::cpp_function raise(
          [error = std::current_exception()] { std::rethrow_exception(error); });
      return PyObject_CallNoArgs(raise.ptr());
    }
  }

  py::object ids(const Document& document) const {
    const auto is_refused = [&](int32_t id) {
      return id >= refused.front() && std::binary_search(refused.begin(), refused.end(), id);
    };
    const auto as_list = [&](Ids ids) -> py::object {
      if (!refused.empty() && std::any_of(ids.data, ids.data + ids.size, is_refused))
        return py::none();
      return to_list(ids.data, ids.size);
    };
    if (document.length() < kLeastWithoutGil)
      return encoder->encode_short(
          document, allowed.data(), std::nullopt,
          [&](const Tokens& tokens) { return as_list({tokens.ids.data(), tokens.ids.size()}); });
    Buffer<int32_t> ids;
    encode_long(document, need, [&](const Rows& rows) { ids = rows.take(&Tokens::ids); });
    return as_list({ids.data(), ids.size()});
  }

  py::object count(const Document& document) const {
    size_t count = 0;
    if (document.length() < kLeastWithoutGil) {
      count = encoder->encode_short(document, allowed.data(), std::nullopt,
                                    [](const Tokens& tokens) { return tokens.ids.size(); });
    } else {
      encode_long(document, {}, [&](const Rows& rows) { count = rows.token_count(); });
    }
    return py::int_(count);
  }

  py::object spans(const Document& document) const {
    if (document.length() >= kLeastWithoutGil) return py::none();
    return encoder->encode_short(
        document, allowed.data(), SpanUnit::kCharacters, [](const Tokens& tokens) {
          return py::make_tuple(to_list(tokens.starts.data(), tokens.ids.size()),
                                to_list(tokens.ends.data(), tokens.ids.size()));
        });
  }

  template <class Use>
  void encode_long(const Document& document, Need need, Use use) const {
    const size_t threads = document.length() < kLeastShare ? 1 : usable_cores().cast<size_t>();
    encode_for_python(*encoder, {document}, allowed.data(), std::nullopt, threads, need, use);
  }
};

}  // namespace keras_bpe
