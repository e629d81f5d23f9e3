// Divides long documents into parts that can be encoded apart. seams.py says where that is exact.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "document.h"
#include "interruption.h"
#include "utf8.h"

namespace keras_bpe {

class Seams {
 public:
  Seams(CharSet before, CharSet after, size_t part_length)
      : before_(std::move(before)), after_(std::move(after)), part_length_(part_length) {}

  std::vector<Document> parts_of(const std::vector<Document>& documents,
                                 Interruption& interruption) const {
    StopToken stop(interruption);
    std::vector<Document> parts;
    parts.reserve(documents.size());
    for (const Document& document : documents) {
      size_t begin = 0;
      do {
        const size_t end = next(document, begin + part_length_);
        if (stop.stops_after((end - begin) / 64)) throw Interrupted();
        parts.push_back(document.part(std::exchange(begin, end), end));
      } while (begin < document.length());
    }
    return parts;
  }

  // A seam from `at` on, or else the end. Text that has none, such as DNA, is hardly read.
  size_t next(const Document& document, size_t at) const {
    constexpr size_t kSample = 400;
    for (; at < document.length(); at += part_length_) {
      for (size_t seam = at; seam < std::min(at + kSample, document.length()); ++seam) {
        if (after_.contains(document.character_from(seam)) &&
            before_.contains(document.character_up_to(seam))) {
          return seam;
        }
      }
    }
    return document.length();
  }

 private:
  CharSet before_;
  CharSet after_;
  size_t part_length_;
};

}  // namespace keras_bpe
