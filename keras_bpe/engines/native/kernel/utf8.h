// Reads and writes UTF-8. As in spec/characters.py, each invalid byte is one character.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "machine.h"

namespace keras_bpe {

constexpr uint32_t kCodePoints = 0x110000;
constexpr uint32_t kEscapedBytes = 0xDC00;

struct Character {
  uint32_t point;
  uint32_t width;
};

inline bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }
inline bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }
inline bool is_surrogate(uint32_t point) { return (point >> 11) == (0xD800 >> 11); }

inline Character character_at(std::string_view text, size_t at) {
  const uint32_t lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1};
  // The six bits of a continuation byte. Any other byte gives 64 or more.
  const auto bits = [&](size_t index) { return static_cast<uint8_t>(text[at + index]) ^ 0x80u; };
  const size_t left = text.size() - at;
  if (lead < 0xE0) {
    if (lead >= 0xC2 && left >= 2 && bits(1) < 64) return {(lead & 0x1F) << 6 | bits(1), 2};
  } else if (lead < 0xF0) {
    if (left >= 3 && (bits(1) | bits(2)) < 64) {
      const uint32_t point = (lead & 0x0F) << 12 | bits(1) << 6 | bits(2);
      if (point >= 0x800 && !is_surrogate(point)) return {point, 3};
    }
  } else if (left >= 4 && (bits(1) | bits(2) | bits(3)) < 64) {
    const uint32_t point = (lead & 0x0F) << 18 | bits(1) << 12 | bits(2) << 6 | bits(3);
    if (point >= 0x10000 && point < kCodePoints) return {point, 4};
  }
  return {kEscapedBytes + lead, 1};
}

inline Character character_before(std::string_view text, size_t end) {
  for (size_t width = std::min<size_t>(end, 4); width > 1; --width) {
    const Character character = character_at(text, end - width);
    if (character.width == width) return character;
  }
  return character_at(text.substr(0, end), end - 1);
}

inline bool is_valid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size(); at += character_at(text, at).width) {
    if (is_surrogate(character_at(text, at).point)) return false;
  }
  return true;
}

// Returns the end of what it wrote.
inline char* write_character(uint32_t point, char* out) {
  const auto put = [&](uint32_t byte) { *out++ = static_cast<char>(byte); };
  const auto put_bits = [&](int shift) { put(0x80 | (point >> shift & 0x3F)); };
  if (point < 0x80) {
    put(point);
  } else if (point < 0x800) {
    put(0xC0 | point >> 6), put_bits(0);
  } else if (point < 0x10000) {
    put(0xE0 | point >> 12), put_bits(6), put_bits(0);
  } else {
    put(0xF0 | point >> 18), put_bits(12), put_bits(6), put_bits(0);
  }
  return out;
}

// For each code point below 2**16 its bytes, and in the top byte their count. A surrogate has 0.
inline const std::vector<uint32_t> kSpellings = [] {
  std::vector<uint32_t> spellings(1 << 16);
  for (uint32_t point = 0; point < spellings.size(); ++point) {
    char bytes[4] = {};
    bytes[3] = static_cast<char>(write_character(point, bytes) - bytes);
    if (!is_surrogate(point)) std::memcpy(&spellings[point], bytes, sizeof bytes);
  }
  return spellings;
}();

constexpr uint32_t kUnusual = UINT32_MAX;

// The code point in the first `width` bytes of a word, of which the later are continuation bytes.
// It is kUnusual if they are invalid, or four. Without a branch, many can be decoded at once.
inline uint32_t usual_point(uint32_t word, int32_t width) {
  const int32_t lead = word & 0xFF, of_two = (lead & 0x1F) << 6 | (word >> 8 & 0x3F);
  const int32_t point = width == 1 ? lead : width == 2 ? of_two : of_two << 6 | (word >> 16 & 0x3F);
  const bool is_unusual = (width != 1 + (lead >= 0x80) + (lead >= 0xE0)) | (lead >> 6 == 2) |
                          (width != 1 + (point >= 0x80) + (point >= 0x800)) | (point > 0xFFFF) |
                          is_surrogate(point);
  return point | -int32_t{is_unusual};
}

// Replaces the content of `out`.
inline void write_characters(std::u32string_view points, std::string& out) {
  out.resize(4 * points.size());
  char* end = out.data();
  for (const char32_t point : points) end = write_character(point, end);
  out.resize(end - out.data());
}

// A set of code points, from the edges of its ranges.
class CharSet {
 public:
  explicit CharSet(const std::vector<uint32_t>& edges) : members_(kCodePoints) {
    for (size_t index = 0; index + 1 < edges.size(); index += 2) {
      std::fill(members_.begin() + edges[index], members_.begin() + edges[index + 1], true);
    }
  }

  bool contains(Character character) const { return members_[character.point]; }

  // The end of the run of members that starts at `at`.
  size_t skip(std::string_view text, size_t at) const {
    while (at < text.size() && contains(character_at(text, at))) at += character_at(text, at).width;
    return at;
  }

  // The start of the run of members that ends at `at`, but no earlier than `limit`.
  size_t skip_back(std::string_view text, size_t at, size_t limit) const {
    while (at > limit && contains(character_before(text, at)))
      at -= character_before(text, at).width;
    return std::max(at, limit);
  }

 private:
  std::vector<bool> members_;
};

}  // namespace keras_bpe
