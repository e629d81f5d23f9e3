// Finds the added tokens, leftmost then longest. `_find_tokens` in spec/plain.py defines it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "stage.h"
#include "static_map.h"
#include "utf8.h"

namespace keras_bpe {

struct AddedToken {
  int32_t id;
  bool lstrip;
  bool rstrip;
  bool single_word;
};

class TokenFinder : public SegmentStage {
 public:
  // `edges` and `token_of_state` are a Trie of spec/trie.py.
  TokenFinder(const std::vector<int64_t>& edges, std::vector<int32_t> token_of_state,
              std::vector<AddedToken> tokens, CharSet whitespace, CharSet word_characters)
      : edges_(StaticMap::numbering(edges)),
        token_of_state_(std::move(token_of_state)),
        tokens_(std::move(tokens)),
        whitespace_(std::move(whitespace)),
        word_characters_(std::move(word_characters)) {
    for (int first = 0; first < 256; ++first) {
      const uint64_t state = edges_.find(first);
      if (state == StaticMap::kMissing) continue;
      first_bytes_.push_back(static_cast<char>(first));
      for (int second = 0; second < 256; ++second) {
        openings_[first | second << 8] =
            token_of_state_[state] >= 0 || edges_.find(state * 256 + second) != StaticMap::kMissing;
      }
    }
    // States come in the order of their depth, so this stops at the shortest token.
    std::vector<std::pair<uint64_t, size_t>> heads = {{0, 0}};  // A state's bytes, and their count.
    for (const int64_t edge : edges) {
      const auto [head, depth] = heads[edge / 256];
      if (depth == head_length_) break;
      if (token_of_state_[heads.size()] >= 0) head_length_ = depth + 1;
      heads.push_back({head | uint64_t(edge % 256) << 8 * depth, depth + 1});
    }
    for (const auto& [head, depth] : heads) heads_[hash_word(head) >> 52] |= depth == head_length_;
  }

 private:
  struct Match {
    size_t begin;
    size_t end;
    int32_t token;  // -1 if there is none.
  };

  void rewrite(const PlainSegment& segment, Rewriter& out) const override {
    const std::string_view text = segment.text;
    size_t done = 0;
    size_t end_of_spaces = 0;  // Remembered, so that no run of spaces is read twice.
    // A token is written once the next is known, which may lie in the spaces that it swallowed.
    Match waiting = {0, 0, -1};
    const auto write_up_to = [&](size_t limit) {
      if (waiting.token >= 0) {
        const size_t size = std::min(waiting.end, limit) - waiting.begin;
        out.replace_by_token(text.substr(waiting.begin, size), tokens_[waiting.token].id);
      }
      if (done < limit) out.keep(text.substr(done, limit - done));
    };
    for (Match match = search(text, 0); match.token >= 0; match = search(text, match.end)) {
      const AddedToken& token = tokens_[match.token];
      if (!segment.allowed[match.token]) continue;
      if (token.single_word && touches_word(text, match)) continue;
      size_t begin = match.begin, end = match.end;
      if (token.lstrip) begin = whitespace_.skip_back(text, begin, done);
      if (token.rstrip) end = end_of_spaces = whitespace_.skip(text, std::max(end, end_of_spaces));
      if (begin >= end) continue;  // The token before has swallowed all of this one.
      write_up_to(begin);
      waiting = {begin, end, match.token};
      done = end;
    }
    write_up_to(text.size());
  }

  Match search(std::string_view text, size_t from) const {
    for (size_t at = from; (at = next_opening(text, at)) < text.size(); ++at) {
      Match match = {at, at, -1};
      uint64_t state = 0;
      for (size_t end = at; end < text.size();) {
        state = edges_.find(state * 256 + static_cast<uint8_t>(text[end++]));
        if (state == StaticMap::kMissing) break;
        if (token_of_state_[state] >= 0) match = {at, end, token_of_state_[state]};
      }
      if (match.token >= 0) return match;
    }
    return {0, 0, -1};
  }

  size_t next_opening(std::string_view text, size_t at) const {
    if (first_bytes_.size() == 1) return next_head(text, at);
    while (at < text.size() && !openings_[load_word(text.data() + at) & 0xFFFF]) ++at;
    return at;
  }

  // Where all tokens start with `<`, markup has one in every few bytes. So those of a block are
  // found at once, and most are told from a token by their next bytes.
  size_t next_head(std::string_view text, size_t at) const {
    const uint64_t mask = low_bytes(head_length_);
    for (; (at = text.find(first_bytes_[0], at)) < text.size(); at += 64) {
      for (uint64_t places = places_of(first_bytes_[0], &text[at]); places; places &= places - 1) {
        const size_t place = at + __builtin_ctzll(places);
        if (place >= text.size() || heads_[hash_word(load_word(&text[place]) & mask) >> 52])
          return place;
      }
    }
    return at;
  }

  bool touches_word(std::string_view text, const Match& match) const {
    return (match.begin > 0 && word_characters_.contains(character_before(text, match.begin))) ||
           (match.end < text.size() && word_characters_.contains(character_at(text, match.end)));
  }

  StaticMap edges_;
  std::vector<int32_t> token_of_state_;
  std::vector<AddedToken> tokens_;
  CharSet whitespace_;
  CharSet word_characters_;
  std::vector<char> first_bytes_;
  std::array<bool, 1 << 16> openings_ = {};  // The pairs of bytes that a token can start with.
  size_t head_length_ = 8;                   // No token is shorter.
  std::array<bool, 1 << 12> heads_ = {};     // By the hash of so many first bytes.
};

}  // namespace keras_bpe
