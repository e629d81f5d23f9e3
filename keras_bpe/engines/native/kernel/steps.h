// The steps that rewrite text before it is split.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "machine.h"
#include "text.h"
#include "utf8.h"

namespace keras_bpe {

// For each added token, whether it may match in this call.
using Allowed = std::vector<uint8_t>;

struct PlainSegment {
  std::string_view text;  // Never empty.
  bool starts_row;
  const Allowed& allowed;
};

class Step {
 public:
  virtual ~Step() = default;

  void apply(const Text& in, const Allowed& allowed, Text& out) const {
    out.clear();
    Segment previous = {0, kEndOfRow};
    for (const Segment& segment : in.segments) {
      if (segment.end > previous.end) {
        rewrite({in.slice(previous.end, segment.end), previous.follower == kEndOfRow, allowed},
                out);
      }
      out.close(segment.follower);
      previous = segment;
    }
  }

 private:
  virtual void rewrite(const PlainSegment& segment, Text& out) const = 0;
};

// Puts a prefix before each segment, or each row, that starts with none of `unless`.
class Prefix : public Step {
 public:
  Prefix(std::string prefix, std::vector<std::string> unless, bool rows_only)
      : prefix_(std::move(prefix)), unless_(std::move(unless)), rows_only_(rows_only) {}

 private:
  void rewrite(const PlainSegment& segment, Text& out) const override {
    bool wanted = segment.starts_row || !rows_only_;
    for (const std::string& head : unless_) wanted &= segment.text.substr(0, head.size()) != head;
    if (wanted) out.append(prefix_);
    out.append(segment.text);
  }

  std::string prefix_;
  std::vector<std::string> unless_;
  bool rows_only_;
};

// Writes `text` with each occurrence of `old` replaced. An empty `old` occurs nowhere.
inline void replace_into(Buffer<char>& out, std::string_view text, std::string_view old,
                         std::string_view content) {
  for (size_t at; !old.empty() && (at = text.find(old)) != text.npos;) {
    out.append(text.data(), at);
    out.append(content.data(), content.size());
    text.remove_prefix(at + old.size());
  }
  out.append(text.data(), text.size());
}

class Replace : public Step {
 public:
  Replace(std::string old, std::string content)
      : old_(std::move(old)), content_(std::move(content)) {}

 private:
  void rewrite(const PlainSegment& segment, Text& out) const override {
    replace_into(out.bytes, segment.text, old_, content_);
  }

  std::string old_;
  std::string content_;
};

// Unicode normalization, which is left to a library. Only the stretches that hold a character of
// `unsure` go there. No ASCII character is unsure, and normalization never reaches back over one.
class Normalize : public Step {
 public:
  using Function = std::function<std::string(std::string_view)>;

  Normalize(CharSet unsure, Function function)
      : unsure_(std::move(unsure)), function_(std::move(function)) {}

 private:
  void rewrite(const PlainSegment& segment, Text& out) const override {
    const std::string_view text = segment.text;
    size_t begin = text.size(), end = 0;
    for (size_t at = 0; at < text.size();) {
      if (at + 8 <= text.size() && (load_word(text.data() + at) & kTopBits) == 0) {
        at += 8;
        continue;
      }
      const Character character = character_at(text, at);
      if (unsure_.contains(character)) begin = std::min(begin, at), end = at;
      at += character.width;
    }
    if (begin == text.size()) return out.append(text);
    while (begin > 0 && !is_ascii(text[begin])) --begin;
    while (end < text.size() && !is_ascii(text[end])) ++end;
    out.append(text.substr(0, begin));
    out.append(function_(text.substr(begin, end - begin)));
    out.append(text.substr(end));
  }

  CharSet unsure_;
  Function function_;
};

}  // namespace keras_bpe
