// Takes from documents only the ends that their rows need. graph/excerpts.py does the same.
#pragma once

#include <algorithm>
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

class Excerpts {
 public:
  Excerpts(const Seams& seams, const std::vector<std::string>& markers, Need need)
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
      const std::string_view text = part.as_utf8(scratch_);
      for (const std::string& marker : markers_) {
        if (text.find(marker) != text.npos) return true;
      }
    }
    return false;
  }

  const Seams& seams_;
  const std::vector<std::string>& markers_;
  Need need_;
  Text scratch_;
};

}  // namespace keras_bpe
