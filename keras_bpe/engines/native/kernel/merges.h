// What each pair of tokens merges to.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "machine.h"
#include "static_map.h"

namespace keras_bpe {

struct Merge {
  static constexpr uint32_t kNoRank = UINT32_MAX;

  uint32_t rank = kNoRank;
  int32_t result = 0;
};

class Merges {
 public:
  // Ranks are below 2**24. `sizes` says how many symbols merge into each token.
  Merges(const std::vector<int32_t>& left, const std::vector<int32_t>& right,
         const std::vector<int32_t>& result, const std::vector<int32_t>& rank,
         std::vector<uint16_t> sizes)
      : by_pair_([&] {
          std::vector<StaticMap::Entry> entries(left.size());
          for (size_t at = 0; at < entries.size(); ++at) {
            entries[at] = {join(left[at], right[at]), join(rank[at], result[at])};
          }
          return entries;
        }()),
        sizes_(std::move(sizes)) {
    for (size_t at = 0; at < left.size(); ++at) {
      if ((left[at] | right[at]) < kLowIds) {
        of_low_ids_[left[at] * kLowIds + right[at]] = {static_cast<uint32_t>(rank[at]), result[at]};
      }
    }
  }

  // A look-up in two steps, so that other work can fill the wait for memory.
  StaticMap::Probe ask(int32_t left, int32_t right) const {
    return by_pair_.probe(join(left, right));
  }

  static Merge answer(StaticMap::Probe probe) {
    const uint64_t value = probe.value();
    return {static_cast<uint32_t>(value >> 32), static_cast<int32_t>(value)};
  }

  // In most vocabularies the bytes have the first ids, and every merging starts from those.
  Merge find(int32_t left, int32_t right) const {
    return (left | right) < kLowIds ? of_low_ids_[left * kLowIds + right]
                                    : answer(ask(left, right));
  }

  // The unknown token and a fallback byte are one symbol, however long their names are.
  size_t size_of(int32_t token, int32_t its_last_symbol) const {
    return token == its_last_symbol ? 1 : sizes_[token];
  }

 private:
  static constexpr int32_t kLowIds = 256;

  static uint64_t join(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

  StaticMap by_pair_;
  std::vector<Merge> of_low_ids_ = std::vector<Merge>(kLowIds * kLowIds);
  std::vector<uint16_t> sizes_;
};

}  // namespace keras_bpe
