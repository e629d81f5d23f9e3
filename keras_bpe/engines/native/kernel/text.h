// Some rows of text on their way through the stages.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "buffer.h"

namespace keras_bpe {

constexpr int32_t kEndOfRow = -1;

// Plain text, which may be empty, and what follows it: an added token's id, or kEndOfRow. A token
// is known by its place here, so nothing that a user types can pass for one.
struct Segment {
  uint32_t end;
  int32_t follower;
};

struct Text {
  Buffer<char> bytes;
  std::vector<Segment> segments;

  void clear() {
    bytes.reuse(0);
    segments.clear();
  }

  void append(std::string_view plain) { bytes.append(plain.data(), plain.size()); }

  // Ends the segment that is being written.
  void close(int32_t follower) {
    if (bytes.size() > INT32_MAX) {
      throw std::length_error("A text takes over 2 GiB as normalized UTF-8. Cut it into several.");
    }
    segments.push_back({static_cast<uint32_t>(bytes.size()), follower});
  }

  std::string_view slice(uint32_t begin, uint32_t end) const {
    return {bytes.data() + begin, end - begin};
  }
};

}  // namespace keras_bpe
