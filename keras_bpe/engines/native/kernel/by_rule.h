// The stage for a rule that removes or replaces text, or whose pieces later stages work on.
#pragma once

#include <string>
#include <utility>

#include "splitter.h"
#include "stage.h"

namespace keras_bpe {

class ByRule : public Stage {
 public:
  // `content` takes the place of each piece that the rule removes. If it `cuts`, each of the other
  // pieces becomes a segment.
  ByRule(Splitter splitter, std::string content, bool cuts)
      : splitter_(std::move(splitter)), content_(std::move(content)), cuts_(cuts) {}

  void apply(const Text& in, Allowed, Splitter::Scratch& scratch, Text& out) const override {
    splitter_.cut(in, scratch);
    out.clear(in.keeps_origins);
    Rewriter rewriter(in, out);
    const uint32_t* bound = scratch.bounds.data();
    const uint32_t* removed = scratch.removed.data();
    const uint32_t* const removed_end = removed + scratch.removed.size();
    for (const Segment& segment : in.segments) {
      for (; *bound < segment.end; ++bound) {
        const std::string_view piece = in.slice(bound[0], bound[1]);
        if (removed < removed_end && *removed == *bound) {
          ++removed, rewriter.replace(piece, content_);
        } else {
          rewriter.keep(piece);
          if (cuts_ && bound[1] < segment.end) out.close({Boundary::kCut});
        }
      }
      out.close(segment.boundary);
    }
  }

 private:
  Splitter splitter_;
  std::string content_;
  bool cuts_;
};

}  // namespace keras_bpe
