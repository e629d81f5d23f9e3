// Hashes whose top bits are the good ones.
#pragma once

#include <cstdint>
#include <random>
#include <string_view>

#include "machine.h"

namespace keras_bpe {

constexpr uint64_t kOddNumbers[] = {0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93,
                                    0xA0761D6478BD642F};

// Differs from run to run, so that no text can be written to collide. No result depends on it.
inline const uint64_t kSeed = std::random_device()() * kOddNumbers[2];

// No two words have the same hash.
inline uint64_t hash_word(uint64_t word) { return (word ^ word >> 32) * kOddNumbers[0]; }

// Reads up to 8 bytes past the end, so the bytes must lie in a Buffer.
inline uint64_t hash_bytes(std::string_view bytes) {
  uint64_t hash = kSeed + bytes.size() * kOddNumbers[1];
  size_t at = 0;
  for (; at + 8 < bytes.size(); at += 8) hash = hash_word(hash ^ load_word(bytes.data() + at));
  return hash_word(hash ^ (load_word(bytes.data() + at) & low_bytes(bytes.size() - at)));
}

// Likewise. For a few bytes this is quicker than a call of memcmp.
inline bool same_bytes(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  uint64_t difference = 0;
  for (size_t at = 0; at < a.size(); at += 8) {
    difference |= (load_word(&a[at]) ^ load_word(&b[at])) & low_bytes(a.size() - at);
  }
  return difference == 0;
}

// Maps a hash evenly to the numbers below `size`.
inline size_t scale(uint64_t hash, uint64_t size) { return (hash >> 32) * size >> 32; }

}  // namespace keras_bpe
