// Some rows of text on their way through the stages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "buffer.h"
#include "origins.h"

namespace keras_bpe {

// What follows a segment: an added token, the end of its row, or a cut. A token is known by its
// place here, so nothing that a user types can pass for one.
struct Boundary {
  static constexpr int32_t kEndOfRow = -1;
  static constexpr int32_t kCut = -2;

  int32_t id = kEndOfRow;
  // These are for a text with origins: what the token matched, and where that was in the original.
  std::string_view match = {};
  Span source = {};

  bool is_token() const { return id >= 0; }
  bool ends_row() const { return id == kEndOfRow; }
};

// Where `offset` stands among rising offsets. No two are equal, so a short segment ends nearby.
inline const uint32_t* find_nearby(const uint32_t* first, const uint32_t* end, uint32_t offset) {
  return std::lower_bound(first, first + std::min<size_t>(end - first, offset - *first), offset);
}

// Plain text, which may be empty.
struct Segment {
  uint32_t end;
  Boundary boundary;
};

struct Text {
  Buffer<char> bytes;
  std::vector<Segment> segments;
  bool continues = false;      // Whether the first segment is the rest of one that was divided.
  bool keeps_origins = false;  // Whether `origins` is kept up.
  Origins origins;

  void clear(bool trace) {
    bytes.reuse(0);
    segments.clear();
    origins.clear();
    keeps_origins = trace;
  }

  void append(std::string_view plain) { bytes.append(plain.data(), plain.size()); }

  static void check_size(size_t size) {
    if (size > INT32_MAX) {
      throw std::length_error("A text takes over 2 GiB as normalized UTF-8. Cut it into several.");
    }
  }

  // Ends the segment that is being written.
  void close(Boundary boundary) {
    check_size(bytes.size());
    segments.push_back({static_cast<uint32_t>(bytes.size()), boundary});
  }

  std::string_view slice(uint32_t begin, uint32_t end) const {
    return {bytes.data() + begin, end - begin};
  }

  // Undoes `slice`.
  Span span_of(std::string_view part) const {
    const auto begin = static_cast<uint32_t>(part.data() - bytes.data());
    return {begin, static_cast<uint32_t>(begin + part.size())};
  }
};

}  // namespace keras_bpe
