// A caller's string, read where it lies: Python keeps most of them in other forms than UTF-8.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "text.h"
#include "utf8.h"

namespace keras_bpe {

class Document {
 public:
  // The bytes that each code point takes, or kBytes for UTF-8 and other bytes.
  enum Form { kBytes = 0, kLatin1 = 1, kUcs2 = 2, kUcs4 = 4 };

  Document(const void* data, size_t length, Form form, size_t row)
      : data_(data), length_(length), form_(form), row_(row) {}

  size_t length() const { return length_; }

  // Adds the document to `text` as one row.
  void write_to(Text& text) const {
    switch (form_) {
      case kBytes:
        text.append({static_cast<const char*>(data_), length_});
        break;
      case kLatin1:
        transcode(static_cast<const uint8_t*>(data_), text.bytes);
        break;
      case kUcs2:
        transcode(static_cast<const uint16_t*>(data_), text.bytes);
        break;
      case kUcs4:
        transcode(static_cast<const uint32_t*>(data_), text.bytes);
        break;
    }
    text.close({Follower::kEndOfRow});
  }

 private:
  static constexpr size_t kBlock = 16;

  template <class Point>
  void transcode(const Point* points, Buffer<char>& bytes) const {
    const size_t length = length_;
    char* out = bytes.room(length * (sizeof(Point) + 1));
    for (size_t at = 0; at < length;) {
      if (at + kBlock <= length && copy_ascii(points + at, out)) {
        at += kBlock, out += kBlock;
        continue;
      }
      for (const size_t end = std::min(length, at + kBlock); at < end; ++at) {
        if (is_surrogate(points[at])) refuse_surrogate(at);
        out = write_character(points[at], out);
      }
    }
    bytes.end_at(out);
  }

  // Copies a block as if it were ASCII, and says whether it was.
  template <class Point>
  static bool copy_ascii(const Point* __restrict points, char* __restrict out) {
    Point all = 0;
    for (size_t index = 0; index < kBlock; ++index) {
      all |= points[index];
      out[index] = static_cast<char>(points[index]);
    }
    return all < 0x80;
  }

  [[noreturn]] void refuse_surrogate(size_t at) const {
    throw std::invalid_argument("Row " + std::to_string(row_) + " has a lone surrogate at index " +
                                std::to_string(at) +
                                ", which UTF-8 cannot hold. Pass the original bytes, or decode "
                                "them with errors='replace'.");
  }

  const void* data_;
  size_t length_;
  Form form_;
  size_t row_;
};

}  // namespace keras_bpe
