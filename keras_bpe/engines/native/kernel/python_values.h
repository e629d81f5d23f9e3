// Carries strings and arrays between Python and the kernel.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <utility>
#include <vector>

#include "buffer.h"
#include "document.h"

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

// The documents point into the strings. A tuple keeps those alive, whatever other threads do.
inline std::vector<Document> to_documents(const py::tuple& texts) {
  std::vector<Document> documents;
  documents.reserve(texts.size());
  for (const py::handle item : texts) {
    PyObject* text = item.ptr();
    if (PyBytes_Check(text)) {
      documents.emplace_back(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text), Document::kBytes);
    } else if (PyUnicode_Check(text)) {
      const size_t length = PyUnicode_GetLength(text);  // In Python 3.11 this readies it too.
      const auto form = PyUnicode_IS_ASCII(text)
                            ? Document::kBytes
                            : static_cast<Document::Form>(PyUnicode_KIND(text));
      documents.emplace_back(PyUnicode_DATA(text), length, form);
    } else {
      throw py::type_error(py::str("Expected text (str or bytes). Received {}: {!r:.80}")
                               .format(py::type::of(item).attr("__name__"), item));
    }
  }
  return documents;
}

}  // namespace keras_bpe
