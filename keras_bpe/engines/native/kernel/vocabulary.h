// The work of loading that is done for each token and merge. spec/model.py and spec/live_merges.py
// do the same without the kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "hash.h"
#include "python_values.h"

namespace keras_bpe {

// Finds the numbers of keys that lie elsewhere. It is far quicker to build than a StaticMap.
class Index {
 public:
  static constexpr int32_t kMissing = -1;

  explicit Index(size_t count) : slots_(2 * count + 1, Slot{}) {}

  // The number for which `is_key` holds, or else a place for it.
  template <class IsKey>
  int32_t& at(uint64_t hash, IsKey is_key) {
    const auto tag = static_cast<uint32_t>(hash >> 8);
    for (size_t at = scale(hash, slots_.size());; at = at + 1 == slots_.size() ? 0 : at + 1) {
      Slot& slot = slots_[at];
      if (slot.number == kMissing) slot.tag = tag;
      if (slot.number == kMissing || (slot.tag == tag && is_key(slot.number))) return slot.number;
    }
  }

 private:
  struct Slot {
    uint32_t tag = 0;
    int32_t number = kMissing;
  };

  Table<Slot> slots_;
};

// A row for each pair of strings: the ids of its two parts and of their join, or -1. The tokens are
// given by their code points.
inline Array<int32_t> ids_of_pairs(const Array<int32_t>& points, const Array<int64_t>& row_splits,
                                   const py::tuple& pairs) {
  const int32_t* const tokens = points.data();
  const int64_t* const splits = row_splits.data();
  Index index(row_splits.size());
  const auto id_of = [&](const int32_t* begin, const int32_t* end) -> int32_t& {
    uint64_t hash = kSeed;
    for (const int32_t* point = begin; point < end; ++point) hash = hash_word(hash + *point);
    return index.at(hash, [&](int32_t id) {
      return std::equal(begin, end, tokens + splits[id], tokens + splits[id + 1]);
    });
  };
  for (int32_t id = 0; id + 1 < row_splits.size(); ++id) {
    if (splits[id] < splits[id + 1]) id_of(tokens + splits[id], tokens + splits[id + 1]) = id;
  }
  Buffer<int32_t> ids;
  std::vector<int32_t> joined;
  const auto append = [&](PyObject* part) {
    const Py_ssize_t length = PyUnicode_GetLength(part);
    if (length < 0) throw py::error_already_set();
    for (Py_ssize_t at = 0; at < length; ++at) joined.push_back(PyUnicode_READ_CHAR(part, at));
    return joined.size();
  };
  for (const py::handle item : pairs) {
    const auto pair = py::reinterpret_steal<py::object>(PySequence_Fast(item.ptr(), "No pair."));
    if (!pair) throw py::error_already_set();
    if (PySequence_Fast_GET_SIZE(pair.ptr()) != 2) throw py::value_error("No pair.");
    PyObject** const parts = PySequence_Fast_ITEMS(pair.ptr());
    joined.clear();
    const size_t middle = append(parts[0]), end = append(parts[1]);
    const int32_t* const text = joined.data();
    ids.push_back(id_of(text, text + middle));
    ids.push_back(id_of(text + middle, text + end));
    ids.push_back(id_of(text, text + end));
  }
  ids.room(0);  // An array needs memory, even if there is no merge.
  return to_array(std::move(ids));
}

// Merges each token's own `symbols`, and marks the merge that leaves one, if any does.
inline Array<bool> live_merges(const Array<int32_t>& symbols, const Array<int64_t>& row_splits,
                               const Array<int32_t>& lefts, const Array<int32_t>& rights,
                               const Array<int32_t>& results, const Array<int32_t>& ranks) {
  struct Pair {
    int32_t left, right, result, rank;
  };
  // The first stands for every pair that does not merge, and so for `Index::kMissing`.
  Table<Pair> all(lefts.size() + 1, Pair{0, 0, 0, INT32_MAX});
  Pair* const pairs = all.data() + 1;
  Index index(lefts.size());
  const auto merge_of = [&](int32_t a, int32_t b) -> int32_t& {
    const uint64_t key = uint64_t{static_cast<uint32_t>(a)} << 32 | static_cast<uint32_t>(b);
    return index.at(hash_word(hash_word(key + kSeed)),
                    [&](int32_t at) { return pairs[at].left == a && pairs[at].right == b; });
  };
  for (int32_t at = 0; at < lefts.size(); ++at) {
    pairs[at] = {lefts.data()[at], rights.data()[at], results.data()[at], ranks.data()[at]};
    merge_of(pairs[at].left, pairs[at].right) = at;  // Of a pair listed twice, the later counts.
  }
  const auto is_earlier = [&](int32_t a, int32_t b) { return pairs[a].rank < pairs[b].rank; };
  Array<bool> is_live(lefts.size());
  std::fill_n(is_live.mutable_data(), is_live.size(), false);
  std::vector<int32_t> ids, merges;
  for (const int64_t* split = row_splits.data() + 1; split < row_splits.data() + row_splits.size();
       ++split) {
    ids.assign(symbols.data() + split[-1], symbols.data() + split[0]);
    merges.clear();
    for (size_t at = 1; at < ids.size(); ++at) merges.push_back(merge_of(ids[at - 1], ids[at]));
    while (!merges.empty()) {
      const size_t at = std::min_element(merges.begin(), merges.end(), is_earlier) - merges.begin();
      if (merges[at] == Index::kMissing) break;
      if (merges.size() == 1) is_live.mutable_data()[merges[at]] = true;
      ids[at] = pairs[merges[at]].result;
      ids.erase(ids.begin() + at + 1), merges.erase(merges.begin() + at);
      if (at > 0) merges[at - 1] = merge_of(ids[at - 1], ids[at]);
      if (at < merges.size()) merges[at] = merge_of(ids[at], ids[at + 1]);
    }
  }
  return is_live;
}

}  // namespace keras_bpe
