// The simple stages that rewrite text.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stage.h"

namespace keras_bpe {

// Puts a prefix before each segment, or each row, that starts with none of `unless`.
class Prefix : public SegmentStage {
 public:
  Prefix(std::string prefix, std::vector<std::string> unless, bool rows_only)
      : prefix_(std::move(prefix)), unless_(std::move(unless)), rows_only_(rows_only) {}

 private:
  void rewrite(const PlainSegment& segment, Rewriter& out) const override {
    bool wanted = !segment.continues && (segment.starts_row || !rows_only_);
    for (const std::string& head : unless_) wanted &= segment.text.substr(0, head.size()) != head;
    if (wanted) out.replace(segment.text.substr(0, 0), prefix_);
    out.keep(segment.text);
  }

  std::string prefix_;
  std::vector<std::string> unless_;
  bool rows_only_;
};

// Replaces each occurrence of `old`, which is not empty.
class Replace : public SegmentStage {
 public:
  Replace(std::string old, std::string content)
      : old_(std::move(old)), content_(std::move(content)) {}

 private:
  void rewrite(const PlainSegment& segment, Rewriter& out) const override {
    std::string_view text = segment.text;
    for (size_t at; (at = text.find(old_)) != text.npos; text.remove_prefix(at + old_.size())) {
      out.keep(text.substr(0, at));
      out.replace(text.substr(at, old_.size()), content_);
    }
    out.keep(text);
  }

  std::string old_;
  std::string content_;
};

}  // namespace keras_bpe
