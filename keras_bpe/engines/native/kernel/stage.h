// A stage of spec/stages.py that writes the text anew.
#pragma once

#include <string_view>

#include "splitter.h"
#include "text.h"

namespace keras_bpe {

// For each added token, whether it may match in this call.
using Allowed = const bool*;

struct PlainSegment {
  std::string_view text;  // Never empty.
  bool starts_row;
  bool continues;  // As in Text.
  Allowed allowed;
};

// What a stage writes with. Each `part` lies in the segment, and they come from left to right.
class Rewriter {
 public:
  Rewriter(const Text& in, Text& out) : in_(in), out_(out) {}

  void keep(std::string_view part) {
    if (out_.keeps_origins && !part.empty()) {
      out_.origins.add_copy(out_.bytes.size(), in_.origins, in_.span_of(part));
    }
    out_.append(part);
  }

  // With an empty part, this inserts.
  void replace(std::string_view part, std::string_view content) {
    if (out_.keeps_origins) out_.origins.add_replacement(out_.bytes.size(), source_of(part));
    out_.append(content);
  }

  void replace_by_token(std::string_view part, int32_t id) {
    out_.close({id, part, out_.keeps_origins ? source_of(part) : Span{}});
  }

 private:
  Span source_of(std::string_view part) const { return in_.origins.source_of(in_.span_of(part)); }

  const Text& in_;
  Text& out_;
};

class Stage {
 public:
  virtual ~Stage() = default;
  virtual void apply(const Text& in, Allowed allowed, Splitter::Scratch& scratch,
                     Text& out) const = 0;
};

// A stage that needs to see only one segment at a time.
class SegmentStage : public Stage {
 public:
  void apply(const Text& in, Allowed allowed, Splitter::Scratch&, Text& out) const final {
    out.clear(in.keeps_origins);
    Rewriter rewriter(in, out);
    uint32_t begin = 0;
    bool starts_row = true, continues = in.continues;
    for (const Segment& segment : in.segments) {
      if (begin < segment.end) {
        rewrite({in.slice(begin, segment.end), starts_row, continues, allowed}, rewriter);
      }
      out.close(segment.boundary);
      begin = segment.end, starts_row = segment.boundary.ends_row(), continues = false;
    }
  }

 private:
  virtual void rewrite(const PlainSegment& segment, Rewriter& out) const = 0;
};

}  // namespace keras_bpe
