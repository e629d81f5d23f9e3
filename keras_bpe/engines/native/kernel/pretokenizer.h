// The way from documents to pieces: added tokens, normalization and the split.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "document.h"
#include "splitter.h"
#include "stage.h"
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
    if (length > kChunkLength || document.continues()) {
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

  Pieces slice(size_t first, size_t most) const {
    return {bytes, bounds + first, std::min(most, count - first)};
  }
};

class Pretokenizer {
 public:
  // Holds the pieces of the chunk that was cut last.
  class Scratch {
   public:
    const Text& text() const { return versions_[latest_]; }
    const Text& original() const { return versions_[0]; }  // Only if it was traced.

    size_t capacity() const {
      size_t capacity = 0;
      for (const Text& version : versions_) capacity += version.bytes.capacity();
      return capacity;
    }

    Pieces all_pieces() const {
      return {text().bytes.data(), split_.bounds.data(), split_.bounds.size() - 1};
    }

    // Calls `visit(pieces, boundary)` for the pieces up to each token or end of a row.
    template <class Visit>
    void for_each_segment(Visit visit) const {
      const uint32_t* first = split_.bounds.data();
      const uint32_t* const end = first + split_.bounds.size();
      for (const Segment& segment : text().segments) {
        if (segment.boundary.id == Boundary::kCut) continue;
        const uint32_t* const last = find_nearby(first, end, segment.end);
        visit(Pieces{text().bytes.data(), first, static_cast<size_t>(last - first)},
              segment.boundary);
        first = last;
      }
    }

   private:
    friend Pretokenizer;
    std::vector<Text> versions_;
    size_t latest_ = 0;
    Splitter::Scratch split_;
  };

  Pretokenizer(std::vector<std::shared_ptr<Stage>> stages, Splitter splitter)
      : stages_(std::move(stages)), splitter_(std::move(splitter)) {}

  // To `trace` is to remember where each byte came from. That keeps every version of the text,
  // where otherwise two take turns.
  void cut(Chunk chunk, Allowed allowed, bool trace, Scratch& scratch) const {
    std::vector<Text>& versions = scratch.versions_;
    if (versions.size() <= stages_.size()) versions.resize(stages_.size() + 1);
    size_t& latest = scratch.latest_ = 0;
    for (Text& version : versions) version.continues = chunk.begin->continues();
    versions[0].clear(trace);
    if (trace) versions[0].origins.add_original(0);
    std::for_each(chunk.begin, chunk.end, [&](auto& document) { document.write_to(versions[0]); });
    for (const auto& stage : stages_) {
      const size_t next = trace ? latest + 1 : 1 - latest;
      stage->apply(versions[latest], allowed, scratch.split_, versions[next]);
      latest = next;
    }
    splitter_.cut(versions[latest], scratch.split_);
  }

 private:
  std::vector<std::shared_ptr<Stage>> stages_;
  Splitter splitter_;
};

}  // namespace keras_bpe
