// The ids that merging starts from. `PlainEncoder._symbols` in spec/plain.py defines them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "utf8.h"

namespace keras_bpe {

// An id of -1 stands for none.
struct Alphabet {
  bool byte_level;
  std::array<int32_t, 256> byte_ids;   // Each byte's own token, or its fallback token.
  std::vector<int32_t> character_ids;  // By code point, up to the last that has one.
  int32_t unknown_id;
  bool fuse_unknown;

  // Writes at most one id for each byte, and returns their end.
  int32_t* spell(std::string_view text, int32_t* out) const {
    const auto id_of = [&](char byte) { return byte_ids[static_cast<uint8_t>(byte)]; };
    bool after_unknown = false;
    for (size_t at = 0; at < text.size();) {
      const Character character = byte_level ? Character{kCodePoints, 1} : character_at(text, at);
      const char* const bytes = &text[at];
      at += character.width;
      bool unknown = false;
      if (character.point < character_ids.size() && character_ids[character.point] >= 0) {
        *out++ = character_ids[character.point];
      } else {
        for (size_t index = 0; index < character.width; ++index) {
          unknown |= (out[index] = id_of(bytes[index])) < 0;
        }
        if (!unknown) out += character.width;
      }
      if (unknown && unknown_id >= 0 && !(after_unknown && fuse_unknown)) *out++ = unknown_id;
      after_unknown = unknown;
    }
    return out;
  }
};

}  // namespace keras_bpe
