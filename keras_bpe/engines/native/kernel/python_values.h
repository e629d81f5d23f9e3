// Carries strings and arrays between Python and the kernel.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <utility>
#include <vector>

#include "buffer.h"
#include "document.h"
#include "excerpts.h"

namespace keras_bpe {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

// The array takes the buffer over, without a copy.
template <class T>
Array<T> to_array(Buffer<T>&& buffer) {
  auto owned = std::make_unique<Buffer<T>>(std::move(buffer));
  const py::capsule owner(owned.get(), [](void* it) { delete static_cast<Buffer<T>*>(it); });
  const Buffer<T>* kept = owned.release();
  return Array<T>(kept->size(), kept->data(), owner);
}

inline py::list to_list(const int32_t* ids, size_t count) {
  py::list list(count);
  for (size_t at = 0; at < count; ++at) {
    PyList_SET_ITEM(list.ptr(), at, py::int_(ids[at]).release().ptr());
  }
  return list;
}

// An integer beyond 64 bits becomes the nearest that is not, which no token has either.
inline std::vector<int64_t> to_ids(const py::list& list) {
  std::vector<int64_t> ids;
  ids.reserve(list.size());
  // The size is read anew, since an item's `__index__` can run any code.
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list.ptr()); ++at) {
    const auto item = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(list.ptr(), at));
    // The integers lie all over the heap.
    if (at + 8 < PyList_GET_SIZE(list.ptr()))
      __builtin_prefetch(PyList_GET_ITEM(list.ptr(), at + 8));
    int overflow = 0;
    const int64_t id = PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);
    if (id == -1 && PyErr_Occurred()) throw py::error_already_set();
    ids.push_back(overflow ? overflow * INT64_MAX : id);
  }
  return ids;
}

// The document points into the string. The package has made sure that it is text.
inline Document to_document(py::handle item, size_t row) {
  PyObject* text = item.ptr();
  if (PyBytes_Check(text)) {
    return Document(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text), Document::kBytes, row);
  }
  if (!PyUnicode_Check(text)) throw py::type_error("Expected text (str or bytes).");
  const size_t length = PyUnicode_GetLength(text);  // In Python 3.11 this readies it too.
  const auto form = PyUnicode_IS_ASCII(text) ? Document::kBytes
                                             : static_cast<Document::Form>(PyUnicode_KIND(text));
  return Document(PyUnicode_DATA(text), length, form, row);
}

inline Need to_need(py::handle need) {
  if (need.is_none()) return {};
  const auto [count, loses, checks_markers] = need.cast<std::tuple<size_t, std::string, bool>>();
  return {count, loses == "left", checks_markers};
}

// A tuple keeps the strings alive, whatever other threads do.
inline std::vector<Document> to_documents(const py::tuple& texts) {
  std::vector<Document> documents;
  documents.reserve(texts.size());
  for (const py::handle item : texts) documents.push_back(to_document(item, documents.size()));
  return documents;
}

}  // namespace keras_bpe
