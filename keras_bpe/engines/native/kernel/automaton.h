// Finds the matches of any pattern. spec/regex/automaton.py explains the two passes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "buffer.h"

namespace keras_bpe {

struct Automaton {
  enum Flag : uint8_t { kStarts = 1, kInside = 2 };

  std::array<uint8_t, 256> letter_of_symbol;
  std::vector<uint16_t> backward;
  std::vector<uint16_t> forward;
  std::vector<uint8_t> flags;  // Of each forward state.

  // Reads 64 symbols for each word of the masks. `first` is where segments start.
  void mark(const char* symbols, const uint64_t* first, size_t words, Buffer<uint16_t>& scratch,
            uint64_t* starts, uint64_t* inside) const {
    const size_t forward_states = flags.size(), backward_states = forward.size() / forward_states;
    uint16_t* const ways = scratch.reuse(64 * words);
    size_t state = 0;
    for (size_t word = words; word-- > 0;) {
      const uint64_t edges = first[word];
      for (size_t bit = 64; bit-- > 0;) {
        const size_t letter = letter_of_symbol[static_cast<uint8_t>(symbols[64 * word + bit])];
        ways[64 * word + bit] = state = (&backward[letter * backward_states])[state];
        if (__builtin_expect(edges >> bit & 1, false)) state = 0;
      }
    }
    for (size_t word = 0; word < words; ++word) {
      const uint64_t edges = first[word];
      uint64_t starts_here = 0, inside_here = 0;
      for (size_t bit = 0; bit < 64; ++bit) {
        if (__builtin_expect(edges >> bit & 1, false)) state = 0;
        state = (&forward[ways[64 * word + bit] * forward_states])[state];
        starts_here |= uint64_t{(flags[state] & kStarts) != 0} << bit;
        inside_here |= uint64_t{(flags[state] & kInside) != 0} << bit;
      }
      starts[word] = starts_here, inside[word] = inside_here;
    }
  }
};

}  // namespace keras_bpe
