// Takes from documents only the ends that their rows need. A further round is cheap here, so this
// takes less at first than graph/excerpts.py, and then goes on where it stopped.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "document.h"
#include "rows.h"
#include "seams.h"

namespace keras_bpe {

// As in spec/layout.py. A count of 0 stands for all tokens.
struct Need {
  size_t count = 0;
  bool loses_left = false;
  bool checks_markers = false;
};

// Markers mostly start alike, and markup is full of `<`. So they are looked for together.
class Markers {
 public:
  explicit Markers(std::vector<std::string> markers) : markers_(std::move(markers)) {
    for (const std::string& marker : markers_) {
      if (firsts_.find(marker[0]) == firsts_.npos) firsts_ += marker[0];
      for (size_t at = 0; at < kOpening; ++at) {
        if (at >= marker.size()) may_stand_at_[at].fill(true);
        if (at < marker.size()) may_stand_at_[at][static_cast<uint8_t>(marker[at])] = true;
      }
    }
  }

  bool are_in(std::string_view text) const {
    for (const char first : firsts_) {
      for (size_t at = 0; (at = text.find(first, at)) != text.npos; ++at) {
        if (one_starts(text.substr(at))) return true;
      }
    }
    return false;
  }

 private:
  static constexpr size_t kOpening = 4;  // Enough to tell `</td>` from `</think>`.

  bool one_starts(std::string_view text) const {
    bool may = true;
    for (size_t at = 1; at < std::min(kOpening, text.size()); ++at) {
      may &= may_stand_at_[at][static_cast<uint8_t>(text[at])];
    }
    return may && std::any_of(markers_.begin(), markers_.end(), [&](const std::string& marker) {
             return text.substr(0, marker.size()) == marker;
           });
  }

  std::vector<std::string> markers_;
  std::string firsts_;
  std::array<std::array<bool, 256>, kOpening> may_stand_at_ = {};
};

class Excerpts {
 public:
  Excerpts(const Seams& seams, const Markers& markers, Need need)
      : seams_(seams), markers_(markers), need_(need) {}

  // `encode(parts)` gives their places. A row with too few tokens gets a further part each round.
  template <class Encode>
  std::vector<Place> places(std::vector<Document> rests, Interruption& interruption,
                            Encode encode) {
    std::vector<Place> all;
    std::vector<size_t> counts(rests.size());
    for (size_t bytes_a_token = 4; !rests.empty(); bytes_a_token *= 2) {
      std::vector<Document> parts;
      for (Document& rest : rests) {
        const size_t count = counts[rest.row()];
        parts.push_back(count < need_.count ? take(rest, (need_.count - count) * bytes_a_token)
                                            : std::exchange(rest, rest.part(0, 0)));
      }
      const std::vector<Place> places = encode(parts);
      for (const Place& place : places) counts[place.row] += place.count;
      all.insert(need_.loses_left ? all.begin() : all.end(), places.begin(), places.end());
      const auto is_done = [&](const Document& rest) {
        if (rest.length() == 0) return true;
        return counts[rest.row()] >= need_.count && !hides_marker(rest, interruption);
      };
      rests.erase(std::remove_if(rests.begin(), rests.end(), is_done), rests.end());
    }
    std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.row < b.row; });
    return all;
  }

 private:
  static constexpr size_t kMargin = 32;

  // Divides about `length` off the end of `rest` that is kept.
  Document take(Document& rest, size_t length) const {
    const size_t size = rest.length(), wanted = length + kMargin;
    const size_t seam =
        wanted >= size ? size : seams_.next(rest, need_.loses_left ? size - wanted : wanted);
    const Document left = rest.part(0, seam), right = rest.part(seam, size);
    const bool takes_right = need_.loses_left && seam < size;
    rest = takes_right ? left : right;
    return takes_right ? right : left;
  }

  bool hides_marker(const Document& rest, Interruption& interruption) {
    if (!need_.checks_markers) return false;
    for (const Document& part : seams_.parts_of({rest}, interruption)) {
      if (markers_.are_in(part.as_utf8(scratch_))) return true;
    }
    return false;
  }

  const Seams& seams_;
  const Markers& markers_;
  Need need_;
  Text scratch_;
};

}  // namespace keras_bpe
