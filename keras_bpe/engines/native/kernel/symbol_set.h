// A set of one-byte symbols, which marks its members in a text as a mask.
#pragma once

#include <array>
#include <cstdint>

#include "machine.h"

namespace keras_bpe {

class SymbolSet {
 public:
  explicit SymbolSet(const std::array<bool, 256>& members) : members_(members) {
    for (int symbol = 0; symbol < 256; ++symbol) {
      bits_[symbol >> 7][symbol & 15] |= members[symbol] << (symbol >> 4 & 7);
    }
  }

  // Reads 64 symbols for each word of the mask.
  void mark(const char* symbols, size_t words, uint64_t* mask) const {
#ifdef KERAS_BPE_AVX2
    if (__builtin_cpu_supports("avx2")) return mark_with_avx2(symbols, words, mask);
#endif
    for (size_t at = 0; at < words; ++at) {
      uint64_t word = 0;
      for (int bit = 0; bit < 64; ++bit) {
        word |= uint64_t{members_[static_cast<uint8_t>(*symbols++)]} << bit;
      }
      mask[at] = word;
    }
  }

 private:
#ifdef KERAS_BPE_AVX2
  // A shuffle looks 32 symbols up in a table of 16 bytes, and gives 0 for those from 128 up.
  __attribute__((target("avx2"))) void mark_with_avx2(const char* symbols, size_t words,
                                                      uint64_t* mask) const {
    const auto* tables = reinterpret_cast<const __m128i*>(bits_);
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128(tables));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128(tables + 1));
    const __m256i powers = _mm256_set1_epi64x(0x8040201008040201);
    const auto* chunks = reinterpret_cast<const __m256i*>(symbols);
    for (size_t at = 0; at < words; ++at) {
      uint64_t word = 0;
      for (int shift : {0, 32}) {
        const __m256i chunk = _mm256_loadu_si256(chunks++);
        const __m256i bits = _mm256_shuffle_epi8(low, chunk) |
                             _mm256_shuffle_epi8(high, chunk ^ _mm256_set1_epi8(-128));
        const __m256i bit =
            _mm256_shuffle_epi8(powers, _mm256_srli_epi16(chunk, 4) & _mm256_set1_epi8(7));
        const uint32_t found = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bits & bit, bit));
        word |= uint64_t{found} << shift;
      }
      mask[at] = word;
    }
  }
#endif

  std::array<bool, 256> members_;
  uint8_t bits_[2][16] = {};  // By a symbol's top bit and low four. The other three pick the bit.
};

}  // namespace keras_bpe
