// The ids that merging starts from. `PlainEncoder._symbols` in spec/plain.py defines them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "utf8.h"

namespace keras_bpe {

// An id of -1 stands for none.
struct Alphabet {
  static constexpr int kContinues = 1, kEnds = 2, kPlaces = 4;  // As in spec/affixes.py.

  bool byte_level;
  std::array<int32_t, 256> byte_ids;   // Each byte's own token, or its fallback token.
  std::vector<int32_t> character_ids;  // By code point, up to the last that has one.
  int32_t unknown_id;
  bool fuse_unknown;
  std::vector<uint16_t> symbol_counts;  // How many symbols merge into each token.
  bool knows_all_bytes;
  std::vector<int32_t> placed_ids;  // `Tables.placed_ids`, by id and then by place. Or empty.

  // Writes at most one id for each byte, and returns their end. Calls `note(offset)` for each.
  template <class Note>
  int32_t* spell(std::string_view text, int32_t* out, Note note) const {
    const auto put = [&](int32_t id, size_t offset) { *out++ = id, note(offset); };
    if (byte_level && knows_all_bytes && placed_ids.empty()) {
      for (size_t at = 0; at < text.size(); ++at) put(byte_ids[static_cast<uint8_t>(text[at])], at);
      return out;
    }
    bool after_unknown = false;
    for (size_t at = 0; at < text.size();) {
      const Character character = byte_level ? Character{kCodePoints, 1} : character_at(text, at);
      const std::string_view bytes(&text[at], character.width);
      const int place = (at > 0) * kContinues + (at + character.width == text.size()) * kEnds;
      const auto placed = [&](int32_t id) {
        return placed_ids.empty() || id < 0 ? id : placed_ids[id * kPlaces + place];
      };
      const auto id_of = [&](char byte) { return placed(byte_ids[static_cast<uint8_t>(byte)]); };
      const int32_t own =
          character.point < character_ids.size() ? placed(character_ids[character.point]) : -1;
      bool unknown = false;
      if (own >= 0) {
        put(own, at);
      } else {
        for (const char byte : bytes) unknown |= id_of(byte) < 0;
        for (size_t index = 0; !unknown && index < bytes.size(); ++index) {
          put(id_of(bytes[index]), at + index);
        }
      }
      if (unknown && unknown_id >= 0 && !(after_unknown && fuse_unknown)) put(unknown_id, at);
      after_unknown = unknown;
      at += character.width;
    }
    return out;
  }
};

}  // namespace keras_bpe
