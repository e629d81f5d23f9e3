// The way from documents to pieces: added tokens, normalization and the split.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "document.h"
#include "splitter.h"
#include "steps.h"
#include "text.h"

namespace keras_bpe {

// Neighbouring documents that go through the stages together.
struct Chunk {
  const Document* begin;
  const Document* end;
};

// Chunks are small enough to stay in the processor's cache, unless one document is not.
inline std::vector<Chunk> chunks_of(const std::vector<Document>& documents) {
  constexpr size_t kChunkLength = 12000;
  std::vector<Chunk> chunks;
  size_t length = kChunkLength;
  for (const Document& document : documents) {
    length += document.length() + 1;
    if (length > kChunkLength) {
      chunks.push_back({&document, &document});
      length = document.length();
    }
    ++chunks.back().end;
  }
  return chunks;
}

// Piece `i` is the bytes from `bounds[i]` up to `bounds[i + 1]`. The bytes lie in a Buffer.
struct Pieces {
  const char* bytes;
  const uint32_t* bounds;
  size_t count;

  std::string_view operator[](size_t index) const {
    return {bytes + bounds[index], bounds[index + 1] - bounds[index]};
  }
};

class Pretokenizer {
 public:
  struct Scratch {
    Text text;
    Text rewritten;
    Splitter::Scratch split;
    Buffer<uint32_t> bounds;
  };

  Pretokenizer(std::vector<std::shared_ptr<Step>> steps, Splitter splitter)
      : steps_(std::move(steps)), splitter_(std::move(splitter)) {}

  // Calls `visit(pieces, follower)` for each segment, in order.
  template <class Visit>
  void run(Chunk chunk, const Allowed& allowed, Scratch& scratch, Visit visit) const {
    Text& text = scratch.text;
    text.clear();
    std::for_each(chunk.begin, chunk.end, [&](auto& document) { document.write_to(text); });
    for (const auto& step : steps_) {
      step->apply(text, allowed, scratch.rewritten);
      std::swap(text, scratch.rewritten);
    }
    splitter_.cut(text, scratch.split, scratch.bounds);

    const uint32_t* first = scratch.bounds.data();
    const uint32_t* const end = first + scratch.bounds.size();
    for (const Segment& segment : text.segments) {
      const uint32_t* last = std::lower_bound(first, end, segment.end);
      visit(Pieces{text.bytes.data(), first, static_cast<size_t>(last - first)}, segment.follower);
      first = last;
    }
  }

 private:
  std::vector<std::shared_ptr<Step>> steps_;
  Splitter splitter_;
};

}  // namespace keras_bpe
