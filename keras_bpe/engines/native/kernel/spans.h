// Turns the bytes that a token came from into its span. graph/spans.py does the same.
#pragma once

#include <cstdint>
#include <string_view>

#include "machine.h"
#include "origins.h"
#include "utf8.h"

namespace keras_bpe {

enum class SpanUnit { kBytes, kCharacters };

// `Spec.trim_offsets`.
enum class Trim { kNo, kYes, kKeepPrefix };

// Counts the characters before a byte of one text, going on from the last answer.
class CharacterCounter {
 public:
  uint32_t count(std::string_view text, uint32_t at) {
    while (bytes_ > at) bytes_ -= character_before(text, bytes_).width, --characters_;
    while (bytes_ < at) {
      const uint32_t ahead = std::min<uint32_t>(at - bytes_, 8);
      const bool is_narrow = !(load_word(&text[bytes_]) & kTopBits & low_bytes(ahead));
      bytes_ += is_narrow ? ahead : character_at(text, bytes_).width;
      characters_ += is_narrow ? ahead : 1;
    }
    return characters_;
  }

 private:
  uint32_t bytes_ = 0;
  uint32_t characters_ = 0;
};

// For the tokens of one row of the original text, from left to right.
class RowSpans {
 public:
  // `row` starts at `offset` of the text. An added token is trimmed of any `whitespace`.
  RowSpans(std::string_view row, uint32_t offset, SpanUnit unit, Trim trim,
           const CharSet& whitespace)
      : row_(row), offset_(offset), unit_(unit), trim_(trim), whitespace_(&whitespace) {}

  Span of(Span source, bool is_added) {
    Span span = whole_characters({source.begin - offset_, source.end - offset_});
    if (trim_ != Trim::kNo) span = trimmed(span, is_added);
    if (unit_ == SpanUnit::kBytes) return span;
    return {to_start_.count(row_, span.begin), to_end_.count(row_, span.end)};
  }

  // As `of`, for ordinary tokens that follow each other from the byte `first` on.
  void of_neighbours(uint32_t first, const int32_t* ids, size_t count, const uint16_t* sizes,
                     int32_t* __restrict starts, int32_t* __restrict ends) {
    uint32_t at = first - offset_;
    for (size_t index = 0; index < count; ++index) {
      starts[index] = at;
      ends[index] = at += sizes[ids[index]];
    }
    if (trim_ == Trim::kNo && count > 0) return to_whole_characters(starts, ends, count);
    for (size_t index = 0; index < count; ++index) {
      const Span span = of({offset_ + starts[index], offset_ + ends[index]}, /*is_added=*/false);
      starts[index] = span.begin, ends[index] = span.end;
    }
  }

 private:
  // Takes neighbours in bytes. A token's end is the next one's start, so each is looked at once.
  void to_whole_characters(int32_t* __restrict starts, int32_t* __restrict ends, size_t count) {
    const auto in_unit = [&](uint32_t at) {
      return unit_ == SpanUnit::kBytes ? at : to_start_.count(row_, at);
    };
    const uint32_t first = character_around(starts[0]).begin, last = ends[count - 1];
    if (all_ascii(row_.substr(first, last - first))) {
      const int32_t shift = in_unit(first) - first;
      for (size_t index = 0; index < count; ++index) starts[index] += shift, ends[index] += shift;
      return;
    }
    uint32_t start = in_unit(first);
    for (size_t index = 0; index < count; ++index) {
      const uint32_t at = ends[index];
      starts[index] = start;
      if (at == row_.size() || !is_continuation(row_[at])) {
        ends[index] = start = in_unit(at);
      } else {
        const Span around = character_around(at);
        start = in_unit(around.begin);
        ends[index] = around.begin == at          ? start
                      : unit_ == SpanUnit::kBytes ? around.end
                                                  : start + 1;
      }
    }
  }

  static bool all_ascii(std::string_view text) {
    char all = 0;
    for (const char byte : text) all |= byte;
    return is_ascii(all);
  }

  Span whole_characters(Span span) const {
    return {character_around(span.begin).begin, character_around(span.end - 1).end};
  }

  Span character_around(uint32_t at) const {
    if (is_ascii(row_[at])) return {at, at + 1};
    uint32_t lead = at;
    while (lead > 0 && at - lead < 3 && is_continuation(row_[lead])) --lead;
    const uint32_t end = lead + character_at(row_, lead).width;
    return end > at ? Span{lead, end} : Span{at, at + 1};
  }

  Span trimmed(Span span, bool is_added) const {
    const auto is_space = [&](Character character) {
      return is_added ? whitespace_->contains(character) : character.point == ' ';
    };
    uint32_t begin = span.begin, end = span.end;
    size_t leading = 0;
    for (; begin < end && is_space(character_at(row_, begin)); ++leading) {
      begin += character_at(row_, begin).width;
    }
    if (trim_ == Trim::kKeepPrefix && span.begin == 0 && leading == 1) begin = 0;
    while (end > begin && is_space(character_before(row_, end))) {
      end -= character_before(row_, end).width;
    }
    return {begin, end};
  }

  std::string_view row_;
  uint32_t offset_;
  SpanUnit unit_;
  Trim trim_;
  const CharSet* whitespace_;
  // Two, since all tokens of a normalized cluster span the whole of it, however long it is.
  CharacterCounter to_start_, to_end_;
};

}  // namespace keras_bpe
