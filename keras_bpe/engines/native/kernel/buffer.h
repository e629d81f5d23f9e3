// A vector for hot loops, which write past their results instead of branching.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "machine.h"

namespace keras_bpe {

// Copies whole blocks, so both sides need slack. Mostly one is enough, so the branch is predicted.
template <class T>
T* copy_few(const T* values, size_t count, T* out) {
  constexpr size_t kBlock = sizeof(T) == 1 ? 32 : 16;
  size_t at = 0;
  do std::memcpy(out + at, values + at, kBlock * sizeof(T));
  while ((at += kBlock) < count);
  return out + count;
}

// Some ids that have slack after them, as in a Buffer.
struct Ids {
  const int32_t* data;
  size_t size;
};

template <class T>
class Buffer {
 public:
  // So many elements beyond the room asked for may be read and overwritten.
  static constexpr size_t kSlack = 64;

  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }

  // Returns where `count` more elements can be written. `end_at` then keeps them.
  T* room(size_t count) {
    if (size_ + count + kSlack > capacity_) grow(size_ + count + kSlack);
    return data() + size_;
  }

  void end_at(const T* end) { size_ = end - data(); }
  void append(const T* values, size_t count) { end_at(std::copy_n(values, count, room(count))); }
  void push_back(T value) { *room(1) = value, ++size_; }
  void clear() { size_ = 0; }

  // Empties the buffer, and returns room for `count` elements.
  T* reuse(size_t count) {
    clear();
    return room(count);
  }

 private:
  static constexpr size_t kLeastForHugePages = 1 << 22;  // A caller may keep many smaller results.
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  using Storage = std::unique_ptr<T, Free>;

  void grow(size_t needed) {
    const size_t capacity = std::max(needed, 2 * capacity_);
    Storage larger(static_cast<T*>(allocate_aligned(capacity * sizeof(T), kLeastForHugePages)));
    std::copy_n(data(), size_, larger.get());
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  Storage data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace keras_bpe
