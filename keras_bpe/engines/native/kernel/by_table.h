// The stage that rewrites text by a table. spec/rewrite_tables.py defines it, and supplies the
// table.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "splitter.h"
#include "stage.h"
#include "static_map.h"
#include "utf8.h"

namespace keras_bpe {

class RewriteTable {
 public:
  struct Match {
    size_t end = 0;  // 0 if there is none.
    std::string_view content;
  };

  RewriteTable(const std::vector<int64_t>& edges, std::vector<int32_t> content_of_state,
               std::vector<std::string> contents, std::vector<uint8_t> roles)
      : edges_(StaticMap::numbering(edges)),
        content_of_state_(std::move(content_of_state)),
        contents_(std::move(contents)),
        roles_(std::move(roles)) {
    roles_.resize(kCodePoints);
  }

  // The next place where a key may start, or the end.
  size_t next_opening(std::string_view text, size_t at) const {
    constexpr uint8_t kKey = 1, kFirstOfLonger = 2, kSecond = 4;
    size_t previous = at;
    for (uint8_t previous_roles = 0; at < text.size();) {
      const auto [point, width] = character_at(text, at);
      const uint8_t roles = roles_[point];
      if (roles & (kKey | kSecond)) {
        if ((roles & kSecond) && (previous_roles & kFirstOfLonger)) return previous;
        if (roles & kKey) return at;
      }
      previous = at, previous_roles = roles, at += width;
    }
    return at;
  }

  Match longest(std::string_view text, size_t at) const {
    Match match;
    for (uint64_t state = 0; at < text.size();) {
      const auto [point, width] = character_at(text, at);
      state = edges_.find(state * kCodePoints + point);
      if (state == StaticMap::kMissing) break;
      at += width;
      if (content_of_state_[state] >= 0) match = {at, contents_[content_of_state_[state]]};
    }
    return match;
  }

  // `match_at` takes the openings from left to right.
  template <typename MatchAt>
  void rewrite(std::string_view text, MatchAt match_at, Rewriter& out) const {
    size_t done = 0;
    for (size_t at = 0; (at = next_opening(text, at)) < text.size();) {
      if (const Match match = match_at(at); match.end) {
        out.keep(text.substr(done, at - done));
        out.replace(text.substr(at, match.end - at), match.content);
        at = done = match.end;
      } else {
        at += character_at(text, at).width;
      }
    }
    out.keep(text.substr(done));
  }

 private:
  StaticMap edges_;
  std::vector<int32_t> content_of_state_;
  std::vector<std::string> contents_;
  std::vector<uint8_t> roles_;
};

class ByTable : public SegmentStage {
 public:
  explicit ByTable(RewriteTable table) : table_(std::move(table)) {}

 private:
  void rewrite(const PlainSegment& segment, Rewriter& out) const override {
    table_.rewrite(segment.text, [&](size_t at) { return table_.longest(segment.text, at); }, out);
  }

  RewriteTable table_;
};

class ByTableInGraphemes : public Stage {
 public:
  ByTableInGraphemes(RewriteTable table, Splitter graphemes, uint32_t longest_whole)
      : table_(std::move(table)), graphemes_(std::move(graphemes)), longest_whole_(longest_whole) {}

  void apply(const Text& in, Allowed, Splitter::Scratch& scratch, Text& out) const override {
    graphemes_.cut(in, scratch);
    out.clear(in.keeps_origins);
    Rewriter rewriter(in, out);
    const uint32_t* bound = scratch.bounds.data();
    uint32_t begin = 0;
    for (const Segment& segment : in.segments) {
      const std::string_view text = in.slice(begin, segment.end);
      const auto match_at = [&](size_t at) {
        while (*bound < begin + at) ++bound;
        const bool is_whole = *bound == begin + at && bound[1] - bound[0] <= longest_whole_;
        const size_t limit = is_whole ? bound[1] - begin : at + character_at(text, at).width;
        RewriteTable::Match match = table_.longest(text.substr(0, limit), at);
        if (match.end) match.end = limit;
        return match;
      };
      table_.rewrite(text, match_at, rewriter);
      out.close(segment.boundary);
      begin = segment.end;
    }
  }

 private:
  RewriteTable table_;
  Splitter graphemes_;
  uint32_t longest_whole_;
};

}  // namespace keras_bpe
