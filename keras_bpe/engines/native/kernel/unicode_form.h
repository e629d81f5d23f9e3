// NFC, NFKC, NFD or NFKD. spec/unicode_forms.py defines it, and supplies the tables.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "character_map.h"
#include "machine.h"
#include "stage.h"
#include "static_map.h"
#include "utf8.h"

namespace keras_bpe {

class UnicodeForm : public SegmentStage {
 public:
  using Compositions = std::unordered_map<std::u32string, char32_t>;

  UnicodeForm(CharSet changing, CharSet attaching, std::vector<uint8_t> combining_classes,
              const CharacterMap::Entries& decompositions, const Compositions& compositions)
      : changing_(std::move(changing)),
        attaching_(std::move(attaching)),
        combining_classes_(std::move(combining_classes)),
        decompositions_(decompositions),
        compositions_(by_pair(compositions)) {
    for (uint32_t point = 0x80; point < kCodePoints; ++point) {
      if (!attaching_.contains({point, 0}) && !changing_.contains({point, 0})) continue;
      char bytes[8] = {};
      const bool has_third = write_character(point, bytes) > bytes + 2;
      openings_[load_word(bytes) & 0xFFFF] |= has_third ? 1 << (bytes[2] >> 3 & 7) : 0xFF;
    }
  }

 private:
  static uint64_t key_of(char32_t first, char32_t second) { return uint64_t{first} << 32 | second; }

  static StaticMap by_pair(const Compositions& compositions) {
    std::vector<StaticMap::Entry> entries;
    for (const auto& [pair, whole] : compositions) {
      entries.push_back({key_of(pair[0], pair[1]), whole});
    }
    return StaticMap(entries);
  }

  void rewrite(const PlainSegment& segment, Rewriter& out) const override {
    const std::string_view text = segment.text;
    std::u32string points;
    std::string normalized;
    size_t done = 0;
    for (Span span = next_cluster(text, 0); span.begin < text.size();
         span = next_cluster(text, span.end)) {
      const std::string_view cluster = text.substr(span.begin, span.end - span.begin);
      decompose(cluster, points);
      put_marks_in_order(points);
      compose(points);
      write_characters(points, normalized);
      if (normalized == cluster) continue;
      out.keep(text.substr(done, span.begin - done));
      out.replace(cluster, normalized);
      done = span.end;
    }
    out.keep(text.substr(done));
  }

  // The next one that may change, or an empty one at the end. It holds no invalid byte.
  Span next_cluster(std::string_view text, uint32_t at) const {
    const auto word = [&](size_t index) { return load_word(text.data() + at + 8 * index); };
    while (at + 32 <= text.size() && !((word(0) | word(1) | word(2) | word(3)) & kTopBits))
      at += 32;
    while (at < text.size()) {
      if (at + 8 <= text.size() && !may_open_cluster(text.data() + at)) {
        at += 8;  // Perhaps into a character, whose other bytes then pass as invalid ones.
        continue;
      }
      const Character character = character_at(text, at);
      const bool attaches = attaching_.contains(character);
      if (attaches || changing_.contains(character)) {
        const Character base = attaches && at > 0 ? character_before(text, at) : Character{0, 0};
        const uint32_t begin = is_surrogate(base.point) ? at : at - base.width;
        return {begin, static_cast<uint32_t>(attaching_.skip(text, at + character.width))};
      }
      at += character.width;
    }
    return {at, at};
  }

  // Whether one of eight bytes may start a character that changes or attaches.
  bool may_open_cluster(const char* bytes) const {
    uint32_t found = 0;
    for (size_t at = 0; (load_word(bytes) & kTopBits) && at < 8; ++at) {
      const uint64_t word = load_word(bytes + at);
      found |= openings_[word & 0xFFFF] >> (word >> 19 & 7);
    }
    return found & 1;
  }

  void decompose(std::string_view cluster, std::u32string& points) const {
    points.clear();
    for (size_t at = 0; at < cluster.size();) {
      const Character character = character_at(cluster, at);
      const std::u32string_view parts = decompositions_.find(character.point);
      parts.empty() ? points += character.point : points += parts;
      at += character.width;
    }
  }

  void put_marks_in_order(std::u32string& points) const {
    const auto is_mark = [&](char32_t point) { return class_of(point) != 0; };
    const auto by_class = [&](char32_t a, char32_t b) { return class_of(a) < class_of(b); };
    for (auto end = points.begin(); end != points.end();) {
      const auto begin = std::find_if(end, points.end(), is_mark);
      end = std::find_if_not(begin, points.end(), is_mark);
      if (!std::is_sorted(begin, end, by_class)) std::stable_sort(begin, end, by_class);
    }
  }

  void compose(std::u32string& points) const {
    size_t size = 0;
    size_t base = points.npos;  // The place of the last character that is no mark.
    for (const char32_t point : points) {
      // A mark in between blocks the way to the base, unless its class is lower.
      const bool reaches =
          base != points.npos && (base == size - 1 || class_of(points[size - 1]) < class_of(point));
      const uint64_t whole =
          reaches ? compositions_.find(key_of(points[base], point)) : StaticMap::kMissing;
      if (whole != StaticMap::kMissing) {
        points[base] = static_cast<char32_t>(whole);
        continue;
      }
      if (class_of(point) == 0) base = size;
      points[size++] = point;
    }
    points.resize(size);
  }

  uint8_t class_of(char32_t point) const {
    return combining_classes_[std::min<size_t>(point, combining_classes_.size() - 1)];
  }

  CharSet changing_;
  CharSet attaching_;
  std::vector<uint8_t> combining_classes_;
  CharacterMap decompositions_;
  StaticMap compositions_;
  // By the first two bytes of such characters, a bit for each eight values of the third.
  std::array<uint8_t, 1 << 16> openings_ = {};
};

}  // namespace keras_bpe
