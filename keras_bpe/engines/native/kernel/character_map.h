// A map from code points to the code points that take their place.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "static_map.h"

namespace keras_bpe {

class CharacterMap {
 public:
  using Entries = std::unordered_map<uint32_t, std::u32string>;

  explicit CharacterMap(const Entries& entries) : places_(store(entries)) {}

  // Empty if the map lacks the code point.
  std::u32string_view find(uint32_t point) const {
    const uint64_t place = places_.find(point);
    if (place == StaticMap::kMissing) return {};
    return {&values_[place >> 32], static_cast<uint32_t>(place)};
  }

 private:
  // Gives each code point the offset and the length of its value.
  std::vector<StaticMap::Entry> store(const Entries& entries) {
    std::vector<StaticMap::Entry> places;
    for (const auto& [point, value] : entries) {
      places.push_back({point, uint64_t{values_.size()} << 32 | value.size()});
      values_ += value;
    }
    return places;
  }

  std::u32string values_;
  StaticMap places_;
};

}  // namespace keras_bpe
