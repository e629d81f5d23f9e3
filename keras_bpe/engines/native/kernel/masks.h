// Runs the split rules of spec/split_rules.py, which program.py has recorded as instructions.
//
// A mask has one bit for each character, so an instruction handles 64 characters or more at once.
#pragma once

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
  void reset(size_t mask_count, size_t bit_count) {
    words_ = (bit_count + 63) / 64;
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

VECTORIZED inline void execute(const Instruction& instruction, Masks& masks) {
  uint64_t* __restrict out = masks[instruction.out];
  const uint64_t* a = masks[instruction.a];
  const uint64_t* b = masks[instruction.b];
  const ptrdiff_t words = masks.words();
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
      if (step < 0) return spread_backward(a, b, -step, words, out);
      return scan_forward(a, b, step, words, out, std::bit_or<>());
    case Operation::kParity:
      return scan_forward(a, b, 1, words, out, std::bit_xor<>());
    case Operation::kMatch:
    case Operation::kInside:
      return;  // These need the text, so the Splitter runs them.
  }
}

}  // namespace keras_bpe
