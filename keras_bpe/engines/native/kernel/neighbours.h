// Tells where no token joins two characters. spec/neighbours.py says why, and makes the tables.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace keras_bpe {

class Neighbours {
 public:
  Neighbours(const std::vector<uint32_t>& pairs, std::vector<uint32_t> bytes_beside,
             uint32_t point_bits)
      : point_bits(point_bits), bytes_beside_(std::move(bytes_beside)) {
    for (const uint32_t pair : pairs) pairs_[hash(pair) / 32] |= 1u << hash(pair) % 32;
  }

  // Gives 1 or 0. Pairs with one hash pass for each other, which costs a cut and changes no id.
  uint32_t may_join(uint32_t left, uint32_t right, uint32_t right_bytes) const {
    const int a = std::min(left, kLastPoint), b = std::min(right, kLastPoint);
    const int place = hash(uint32_t(a) << 16 | b);
    const uint32_t *const pairs = pairs_.data(), *const beside = bytes_beside_.data();
    return 1 & (pairs[place >> 5] >> (place & 31) | beside[2 * b] >> (a & 31) |
                beside[2 * a + 1] >> (right_bytes & 31));
  }

  uint32_t point_bits;

 private:
  static constexpr uint32_t kLastPoint = 0xFFFF, kHashBits = 20;
  static uint32_t hash(uint32_t pair) { return pair * 0x9E3779B1u >> (32 - kHashBits); }

  std::vector<uint32_t> pairs_ = std::vector<uint32_t>((1 << kHashBits) / 32);
  std::vector<uint32_t> bytes_beside_;
};

}  // namespace keras_bpe
