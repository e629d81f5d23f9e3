// A caller's string, read where it lies: Python keeps most of them in other forms than UTF-8.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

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
  size_t row() const { return row_; }
  bool continues() const { return offset_ > 0; }  // Whether it is a later part of a document.

  Document part(size_t begin, size_t end) const {
    Document part(static_cast<const char*>(data_) + begin * std::max<size_t>(form_, 1), end - begin,
                  form_, row_);
    part.offset_ = offset_ + begin;
    return part;
  }

  // Within a character's bytes, this gives an invalid one.
  Character character_from(size_t at) const {
    switch (form_) {
      case kLatin1:
        return {static_cast<const uint8_t*>(data_)[at], 1};
      case kUcs2:
        return {static_cast<const uint16_t*>(data_)[at], 1};
      case kUcs4:
        return {static_cast<const uint32_t*>(data_)[at], 1};
      default:
        return character_at(bytes(), at);
    }
  }

  Character character_up_to(size_t end) const {
    return form_ == kBytes ? character_before(bytes(), end) : character_from(end - 1);
  }

  // Adds the document to `text` as one row.
  void write_to(Text& text) const {
    Text::check_size(length_);  // Before the copy, for which there may be no memory.
    switch (form_) {
      case kBytes:
        text.append(bytes());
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
    text.close({Boundary::kEndOfRow});
  }

  // The result lies in `scratch`, unless the document has that form already.
  std::string_view as_utf8(Text& scratch) const {
    if (form_ == kBytes) return bytes();
    scratch.clear(/*trace=*/false);
    write_to(scratch);
    return scratch.slice(0, scratch.bytes.size());
  }

 private:
  static constexpr size_t kBlock = 16;

  std::string_view bytes() const { return {static_cast<const char*>(data_), length_}; }

  template <class Point>
  void transcode(const Point* points, Buffer<char>& bytes) const {
    const size_t length = length_;
    const uint32_t* const spellings = kSpellings.data();
    char* out = bytes.room(length * (sizeof(Point) + 1));
    for (size_t at = 0; at < length;) {
      if (at + kBlock <= length && copy_ascii(points + at, out)) {
        at += kBlock, out += kBlock;
        continue;
      }
      for (const size_t end = std::min(length, at + kBlock); at < end; ++at) {
        const uint32_t point = points[at], spelling = point >> 16 ? 0 : spellings[point];
        std::memcpy(out, &spelling, sizeof spelling);
        out += spelling >> 24;
        if (spelling != 0) continue;
        if (is_surrogate(point)) refuse_surrogate(at);
        out = write_character(point, out);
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
                                std::to_string(offset_ + at) +
                                ", which UTF-8 cannot hold. Pass the original bytes, or decode "
                                "them with errors='replace'.");
  }

  const void* data_;
  size_t length_;
  Form form_;
  size_t row_;
  size_t offset_ = 0;
};

inline size_t length_of(const std::vector<Document>& documents) {
  size_t length = 0;
  for (const Document& document : documents) length += document.length();
  return length;
}

}  // namespace keras_bpe
