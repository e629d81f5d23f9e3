// Sets of one-byte symbols, which mark their members in a text as masks.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "machine.h"
#include "masks.h"

namespace keras_bpe {

class SymbolSets {
 public:
  using Members = std::array<bool, 256>;

  explicit SymbolSets(std::vector<Members> sets) : sets_(std::move(sets)), bits_(sets_.size()) {
    for (size_t set = 0; set < size(); ++set) {
      for (int symbol = 0; symbol < 256; ++symbol) {
        bits_[set].rows[symbol >> 7][symbol & 15] |= sets_[set][symbol] << (symbol >> 4 & 7);
      }
    }
  }

  size_t size() const { return sets_.size(); }

  // Writes the masks from number 1 on. It reads 64 symbols for each of their words.
  void mark(const char* symbols, Masks& masks) const {
#ifdef KERAS_BPE_AVX2
    if (__builtin_cpu_supports("avx2")) return mark_with_avx2(symbols, masks);
#endif
    for (size_t set = 0; set < size(); ++set) {
      for (size_t at = 0; at < masks.words(); ++at) {
        uint64_t word = 0;
        for (int bit = 0; bit < 64; ++bit) {
          word |= uint64_t{sets_[set][static_cast<uint8_t>(symbols[64 * at + bit])]} << bit;
        }
        masks[1 + set][at] = word;
      }
    }
  }

 private:
  struct alignas(16) Bits {
    uint8_t rows[2][16] = {};  // By a symbol's top bit and low four. The other three pick the bit.
  };

#ifdef KERAS_BPE_AVX2
  // A shuffle looks 32 symbols up in a table of 16 bytes, and gives 0 for those from 128 up.
  __attribute__((target("avx2"))) void mark_with_avx2(const char* symbols, Masks& masks) const {
    const __m256i powers = _mm256_set1_epi64x(0x8040201008040201), top = _mm256_set1_epi8(-128);
    const __m256i three_bits = _mm256_set1_epi8(7);
    const size_t words = masks.words(), stride = masks[1] - masks[0];
    const Bits *const first = bits_.data(), *const last = first + size();
    for (size_t at = 0; at < words; ++at) {
      __m256i chunks[2], bit[2];
      for (int half : {0, 1}) {
        chunks[half] =
            _mm256_loadu_si256(reinterpret_cast<const __m256i*>(symbols) + 2 * at + half);
        bit[half] = _mm256_shuffle_epi8(powers, _mm256_srli_epi16(chunks[half], 4) & three_bits);
      }
      const bool is_ascii = _mm256_movemask_epi8(chunks[0] | chunks[1]) == 0;
      uint64_t* out = masks[1] + at;
      for (const Bits* set = first; set < last; ++set, out += stride) {
        const auto* rows = reinterpret_cast<const __m128i*>(set->rows);
        uint64_t word = 0;
        for (int half : {0, 1}) {
          __m256i bits = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(rows[0]), chunks[half]);
          if (!is_ascii) {
            bits |= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(rows[1]), chunks[half] ^ top);
          }
          const uint32_t found =
              _mm256_movemask_epi8(_mm256_cmpeq_epi8(bits & bit[half], bit[half]));
          word |= uint64_t{found} << 32 * half;
        }
        *out = word;
      }
    }
  }
#endif

  std::vector<Members> sets_;
  std::vector<Bits> bits_;
};

}  // namespace keras_bpe
