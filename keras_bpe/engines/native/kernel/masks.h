// Runs the split rules of spec/split_rules.py, which program.py has recorded as instructions.
//
// A mask has one bit for each character, so an instruction handles 64 characters or more at once.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>

#include "buffer.h"
#include "machine.h"

namespace keras_bpe {

// kMatch gives the starts of the matches of the automaton `step`. kInside then gives their
// characters.
enum class Operation {
  kAnd,
  kAndNot,
  kOr,
  kXor,
  kNot,
  kPrevious,
  kNext,
  kSpread,
  kParity,
  kMatch,
  kInside
};

struct Instruction {
  Operation operation;
  int out;  // Never one of the inputs.
  int a;
  int b;
  int step;
};

// Numbered masks of one length. A word of zeros stands between them, for shifts to read.
class Masks {
 public:
  static constexpr size_t kFewestWords = 2;

  void reset(size_t mask_count, size_t bit_count) {
    words_ = std::max(kFewestWords, (bit_count + 63) / 64);
    stride_ = (words_ + 4) / 4 * 4;
    storage_.reuse((mask_count + 1) * stride_);
    for (size_t mask = 0; mask < mask_count; ++mask) (*this)[mask][-1] = (*this)[mask][words_] = 0;
  }

  size_t words() const { return words_; }
  uint64_t* operator[](size_t mask) { return storage_.data() + 4 + mask * stride_; }

 private:
  Buffer<uint64_t> storage_;
  size_t words_ = 0;
  size_t stride_ = 0;
};

// Writes the places of the set bits, without a branch. For each byte of the mask it writes eight
// from a table, and keeps as many as the byte has.
VECTORIZED inline uint32_t* select(const uint64_t* mask, size_t words, uint32_t* __restrict out) {
  using Places = uint32_t __attribute__((vector_size(32)));
  alignas(Places) static constexpr auto kPlaces = [] {
    std::array<std::array<uint32_t, 8>, 256> places = {};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      for (uint32_t bit = 0, count = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) places[byte][count++] = bit;
      }
    }
    return places;
  }();
  const auto* const bytes = reinterpret_cast<const uint8_t*>(mask);
  Places first = {}, places;
#pragma GCC unroll 8
  for (size_t at = 0; at < 8 * words; ++at, first += 8) {
    const uint32_t byte = bytes[at];
    std::memcpy(&places, &kPlaces[byte], sizeof places);
    places += first;
    std::memcpy(out, &places, sizeof places);
    out += __builtin_popcount(byte);
  }
  return out;
}

// out[i] = combine(seeds[i], linked[i] & out[i - step]), by doubling the distance within a word.
template <class Combine>
void scan_forward(const uint64_t* seeds, const uint64_t* linked, int step, size_t words,
                  uint64_t* out, Combine combine) {
  uint64_t previous = 0;
  for (size_t at = 0; at < words; ++at) {
    uint64_t links = linked[at];
    uint64_t word = combine(seeds[at], links & previous >> (64 - step));
    for (int distance = step; distance < 64 && (links & word << distance) != 0; distance *= 2) {
      word = combine(word, links & word << distance);
      links &= links << distance;
    }
    previous = out[at] = word;
  }
}

// The same for `|` and a step of 1, without a loop: a carry runs along the links as a seed does.
//
//     linked       .xxxx..xx     low bits on the left
//     entries      ..x......     linked, and after a seed
//     their sum    .x...x.xx     what it has cleared is reached
inline void spread_forward(const uint64_t* seeds, const uint64_t* linked, size_t words,
                           uint64_t* out) {
  uint64_t previous = 0;
  for (size_t at = 0; at < words; ++at) {
    const uint64_t links = linked[at], entries = links & (seeds[at] << 1 | previous >> 63);
    previous = out[at] = seeds[at] | entries | (links & ~(links + entries));
  }
}

// Whether any seed has a link to follow. Rules for rare cases mostly find none, and asking is
// quick.
__attribute__((always_inline)) inline bool spreads(const uint64_t* seeds, const uint64_t* linked,
                                                   int step, ptrdiff_t words) {
  const uint64_t *low = step > 0 ? seeds : linked, *high = step > 0 ? linked : seeds;
  const int distance = std::abs(step);
  uint64_t found = 0;
  for (ptrdiff_t at = 0; at < words; ++at) {
    found |= high[at] & (low[at] << distance | low[at - 1] >> (64 - distance));
  }
  return found != 0;
}

// out[i] = seeds[i] | (linked[i] & out[i + step])
inline void spread_backward(const uint64_t* seeds, const uint64_t* linked, int step, size_t words,
                            uint64_t* out) {
  uint64_t next = 0;
  for (size_t at = words; at-- > 0;) {
    uint64_t links = linked[at];
    uint64_t word = seeds[at] | (links & next << (64 - step));
    for (int distance = step; distance < 64 && (links & word >> distance) != 0; distance *= 2) {
      word |= links & word >> distance;
      links &= links >> distance;
    }
    next = out[at] = word;
  }
}

__attribute__((always_inline)) inline void execute(const Instruction& instruction, Masks& masks,
                                                   ptrdiff_t words) {
  uint64_t* __restrict out = masks[instruction.out];
  const uint64_t* a = masks[instruction.a];
  const uint64_t* b = masks[instruction.b];
  const int step = instruction.step;
  switch (instruction.operation) {
    case Operation::kAnd:
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = a[at] & b[at];
      return;
    case Operation::kAndNot:
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = a[at] & ~b[at];
      return;
    case Operation::kOr:
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = a[at] | b[at];
      return;
    case Operation::kXor:
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = a[at] ^ b[at];
      return;
    case Operation::kNot:
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = ~a[at];
      return;
    case Operation::kPrevious:  // `b` is where segments start.
      for (ptrdiff_t at = 0; at < words; ++at) out[at] = (a[at] << 1 | a[at - 1] >> 63) & ~b[at];
      return;
    case Operation::kNext:
      for (ptrdiff_t at = 0; at < words; ++at) {
        out[at] = (a[at] & ~b[at]) >> 1 | (a[at + 1] & ~b[at + 1]) << 63;
      }
      return;
    case Operation::kSpread:
      if (!spreads(a, b, step, words)) return void(std::copy_n(a, words, out));
      if (step == 1) return spread_forward(a, b, words, out);
      if (step < 0) return spread_backward(a, b, -step, words, out);
      return scan_forward(a, b, step, words, out, std::bit_or<>());
    case Operation::kParity:
      if (!spreads(a, b, 1, words)) return void(std::copy_n(a, words, out));
      return scan_forward(a, b, 1, words, out, std::bit_xor<>());
    case Operation::kMatch:
    case Operation::kInside:
      return;  // These need the text, so the Splitter runs them.
  }
}

}  // namespace keras_bpe
