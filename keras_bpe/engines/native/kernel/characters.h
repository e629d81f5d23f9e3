// Reads a text as the characters that a Splitter's masks stand for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "masks.h"
#include "neighbours.h"
#include "text.h"
#include "utf8.h"

namespace keras_bpe {

struct Characters {
  size_t count = 0;
  Buffer<char> symbols;
  std::vector<size_t> segment_ends;
  // These are not written for a text that is read as bytes.
  Buffer<uint32_t> offsets;  // Where each starts.
  Buffer<uint64_t> apart;    // The mask of those that no token joins to the one before.
};

// The tables are those of a Program of program.py, and of spec/neighbours.py.
struct CharacterReader {
  std::vector<uint8_t> symbol_of_point;
  std::optional<Neighbours> neighbours;

  // Each byte is a character, and its own symbol.
  static void read_bytes(const Text& text, Characters& out) {
    const size_t count = out.count = text.bytes.size();
    std::fill_n(std::copy_n(text.bytes.data(), count, out.symbols.reuse(count + 64)), 128, 0);
    out.segment_ends.clear();
    for (const Segment& segment : text.segments) out.segment_ends.push_back(segment.end);
  }

  void read(const Text& text, Characters& out) const {
    find_as_if_valid(text, out);
    const bool is_valid = classify(text, out);
    if (!is_valid) find_one_by_one(text, out), classify(text, out);
    out.segment_ends.clear();
    const uint32_t *const offsets = out.offsets.data(), *end = offsets;
    for (const Segment& segment : text.segments) {
      end = find_nearby(end, offsets + out.count, segment.end);
      out.segment_ends.push_back(end - offsets);
    }
  }

 private:
  static constexpr uint32_t kGroup = 16;

  // In valid UTF-8, a character starts at each byte that is no continuation byte.
  VECTORIZED static void find_as_if_valid(const Text& text, Characters& out) {
    const char* const bytes = text.bytes.data();
    const size_t size = text.bytes.size(), words = size / 64 + 1;
    uint64_t* const mask = out.apart.reuse(words);  // As scratch, until `classify` writes it.
    for (size_t at = 0; at < words; ++at) mask[at] = ~places_of('\x80', bytes + 64 * at, '\xC0');
    mask[0] |= 1, mask[size / 64] &= ~uint64_t{0} >> (63 - size % 64);
    for (const Segment& it : text.segments) mask[it.end / 64] |= uint64_t{1} << it.end % 64;
    uint32_t* const offsets = out.offsets.reuse(size + 1);
    out.count = select(mask, words, offsets) - offsets - 1;
  }

  static void find_one_by_one(const Text& text, Characters& out) {
    uint32_t at = out.count = 0;
    for (const Segment& segment : text.segments) {
      const std::string_view bytes = text.slice(0, segment.end);
      for (; at < segment.end; at += character_at(bytes, at).width)
        out.offsets.data()[out.count++] = at;
    }
  }

  // Writes the symbols and `apart`, and says whether the offsets were right. Each step is done for
  // a whole group, since a branch is often mispredicted where spaces and wide letters alternate.
  VECTORIZED bool classify(const Text& text, Characters& out) const {
    const char* const bytes = text.bytes.data();
    const uint8_t* const symbol_of = symbol_of_point.data();
    const size_t count = out.count;
    char* const symbols = out.symbols.reuse(count + 64);
    std::fill_n(out.offsets.data() + count, out.offsets.kSlack, text.bytes.size());
    std::fill_n(out.apart.data(), count / 64 + 1, 0);
    uint32_t words[kGroup], points[1 + kGroup] = {};  // The first point is that before the group.
    for (size_t first = 0; first < count; first += kGroup) {
      const uint32_t* const starts = out.offsets.data() + first;
      const char* const group = bytes + starts[0];
      points[0] = std::exchange(points[kGroup], 0);
      std::memcpy(symbols + first, group, kGroup);  // ASCII characters are their own symbols.
      const bool is_ascii = !((load_word(group) | load_word(group + 8)) & kTopBits);
      if (is_ascii && starts[kGroup] - starts[0] <= kGroup) continue;

      uint32_t all = 0, joined = 0;
      for (uint32_t at = 0; at < kGroup; ++at) words[at] = load_word(bytes + starts[at]);
#pragma GCC unroll 1  // Unrolled, it would not become vector instructions.
      for (uint32_t at = 0; at < kGroup; ++at)
        all |= points[1 + at] = usual_point(words[at], starts[at + 1] - starts[at]);
      for (uint32_t at = 0; all == kUnusual && at < kGroup; ++at) {
        if (points[1 + at] != kUnusual) continue;
        const std::string_view own = text.slice(starts[at], starts[at + 1]);
        const Character character = own.empty() ? Character{} : character_at(own, 0);
        if (character.width != own.size()) return false;
        points[1 + at] = character.point;
      }
      for (uint32_t at = 0; at < kGroup; ++at) symbols[first + at] = symbol_of[points[1 + at]];
      if (!neighbours || !(all & neighbours->point_bits)) continue;
#pragma GCC unroll 1
      for (uint32_t at = 0; at < kGroup; ++at)
        joined |= neighbours->may_join(points[at], points[1 + at], words[at]) << at;
      out.apart.data()[first / 64] |= uint64_t{joined ^ ((1u << kGroup) - 1)} << first % 64;
    }
    std::fill_n(symbols + count, 128, 0);
    return true;
  }
};

}  // namespace keras_bpe
