// Remembers where each byte of a rewritten text came from in the original.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace keras_bpe {

// The bytes from `begin` up to `end`.
struct Span {
  uint32_t begin;
  uint32_t end;
};

// The text is a row of stretches. One was either copied, so that each byte has a source of its own,
// or put in place of other text, which is then the source of all its bytes. NFKC turns "aﬁb" into
// three: "a" copied from byte 0, "fi" in place of the bytes 1 to 4, and "b" copied from byte 4.
class Origins {
 public:
  void clear() { stretches_.clear(), cursor_ = 0; }

  // These three describe the bytes from `at` on, until the next call.
  void add_original(uint32_t at) { stretches_.push_back({at, {at, at}, true}); }
  void add_replacement(uint32_t at, Span source) { stretches_.push_back({at, source, false}); }

  void add_copy(uint32_t at, const Origins& from, Span part) {
    const std::vector<Stretch>& old = from.stretches_;
    for (size_t index = from.seek(part.begin); index < old.size(); ++index) {
      if (old[index].begin >= part.end) break;
      const uint32_t begin = std::max(old[index].begin, part.begin);
      stretches_.push_back(
          {at + begin - part.begin, old[index].source_of(begin), old[index].copied});
    }
  }

  // Whether the part stands in the original just as it does here.
  bool is_copied(Span part) const {
    const size_t index = seek(part.begin);
    const bool is_last = index + 1 == stretches_.size();
    return stretches_[index].copied && (is_last || stretches_[index + 1].begin >= part.end);
  }

  // An empty part stands for the byte that follows it.
  Span source_of(Span part) const {
    const uint32_t last = part.end > part.begin ? part.end - 1 : part.begin;
    const uint32_t begin = stretches_[seek(part.begin)].source_of(part.begin).begin;
    return {begin, stretches_[seek(last)].source_of(last).end};
  }

 private:
  struct Stretch {
    uint32_t begin;
    Span source;
    bool copied;

    Span source_of(uint32_t at) const {
      const uint32_t from = source.begin + (at - begin);
      return copied ? Span{from, from + 1} : source;
    }
  };

  // Readers go from left to right, so the stretch of a byte is near that of the last one.
  size_t seek(uint32_t at) const {
    while (stretches_[cursor_].begin > at) --cursor_;
    while (cursor_ + 1 < stretches_.size() && stretches_[cursor_ + 1].begin <= at) ++cursor_;
    return cursor_;
  }

  std::vector<Stretch> stretches_;
  mutable size_t cursor_ = 0;
};

}  // namespace keras_bpe
