// A map from byte strings to integers. Keys must lie in a Buffer, as `hash_bytes` needs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "buffer.h"
#include "hash.h"

namespace keras_bpe {

class StringMap {
 public:
  // Adds the key, with the value 0, if it is new.
  int64_t& operator[](std::string_view key) {
    if (2 * size_ >= slots_.size()) grow();
    Slot& slot = slots_[search(key)];
    if (slot.length == 0) {
      if (keys_.size() + key.size() > INT32_MAX) {
        throw std::length_error(
            "The distinct pieces of the corpus exceed 2 GiB. Train on a sample of it, or use a "
            "pattern that cuts more often.");
      }
      slot = {static_cast<uint32_t>(keys_.size()), static_cast<uint32_t>(key.size()), 0};
      keys_.append(key.data(), key.size());
      ++size_;
    }
    return slot.value;
  }

  bool empty() const { return size_ == 0; }

  const int64_t* find(std::string_view key) const {
    const Slot& slot = slots_[search(key)];
    return slot.length == 0 ? nullptr : &slot.value;
  }

  // In the order in which the keys were added.
  template <class Visit>
  void for_each(Visit visit) const {
    std::vector<const Slot*> used;
    for (const Slot& slot : slots_) {
      if (slot.length != 0) used.push_back(&slot);
    }
    std::sort(used.begin(), used.end(), [](auto* a, auto* b) { return a->begin < b->begin; });
    for (const Slot* slot : used) visit(key_of(*slot), slot->value);
  }

 private:
  struct Slot {
    uint32_t begin;
    uint32_t length;  // 0 in a free slot: no key is empty.
    int64_t value;
  };

  std::string_view key_of(const Slot& slot) const {
    return {keys_.data() + slot.begin, slot.length};
  }

  // The slot that has the key, or the free one where it belongs.
  size_t search(std::string_view key) const {
    size_t at = scale(hash_bytes(key), slots_.size());
    while (slots_[at].length != 0 && !same_bytes(key_of(slots_[at]), key)) {
      at = (at + 1) & (slots_.size() - 1);
    }
    return at;
  }

  void grow() {
    Table<Slot> old(2 * slots_.size(), Slot{});
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.length != 0) slots_[search(key_of(slot))] = slot;
    }
  }

  Buffer<char> keys_;
  Table<Slot> slots_ = Table<Slot>(16, Slot{});
  size_t size_ = 0;
};

}  // namespace keras_bpe
