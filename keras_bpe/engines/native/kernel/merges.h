// Merges the best-ranked pair, the leftmost on a tie, until none is left.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "buffer.h"
#include "interruption.h"
#include "machine.h"
#include "static_map.h"

namespace keras_bpe {

class Merges {
 public:
  // Ranks are below 2**24.
  Merges(const std::vector<int32_t>& left, const std::vector<int32_t>& right,
         const std::vector<int32_t>& result, const std::vector<int32_t>& rank)
      : by_pair_([&] {
          std::vector<StaticMap::Entry> entries(left.size());
          for (size_t at = 0; at < entries.size(); ++at) {
            entries[at] = {join(left[at], right[at]), join(rank[at], result[at])};
          }
          return entries;
        }()) {}

  // Merges in place, and returns the new end.
  int32_t* apply(int32_t* begin, int32_t* end, Watch& watch) const {
    const size_t count = end - begin;
    if (count < 2) return end;
    return count <= kFew ? by_scanning(begin, count) : by_heap(begin, count, watch);
  }

 private:
  static constexpr uint32_t kFew = 250;  // A place fits in a byte.
  static constexpr uint32_t kBlock = 16;
  static constexpr uint32_t kNoRank = UINT32_MAX;

  struct Merge {
    uint32_t rank;
    int32_t result;
  };

  static uint64_t join(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

  Merge find(int32_t left, int32_t right) const {
    const uint64_t value = by_pair_.find(join(left, right));
    return {static_cast<uint32_t>(value >> 32), static_cast<int32_t>(value)};
  }

  // The least of the first `count` values, and of those that fill up their last block.
  static uint32_t least(const uint32_t* values, uint32_t count) {
    uint32_t result = UINT32_MAX;
    for (uint32_t at = 0; at < count; at += kBlock, values += kBlock) {
#pragma GCC unroll 1  // Unrolled first, it would not become vector instructions.
      for (uint32_t index = 0; index < kBlock; ++index) result = std::min(result, values[index]);
    }
    return result;
  }

  // Among few symbols, looking at all pairs is quicker than keeping them in order. Places count
  // from 1, between two ends that merge with nothing.
  VECTORIZED int32_t* by_scanning(int32_t* symbols, uint32_t count) const {
    constexpr int32_t kEnd = INT32_MAX;
    constexpr uint32_t kNone = kNoRank << 8;
    int32_t ids[kFew + 2], results[kFew + 2];
    uint32_t order[kFew + kBlock];  // Each pair's rank, then its place.
    uint8_t previous[kFew + 2], next[kFew + 2];
    const auto rate = [&](uint32_t at, uint32_t right) {
      const Merge merge = find(ids[at], ids[right]);
      results[at] = merge.result;
      return merge.rank << 8 | at;
    };
    std::fill_n(order + count, kBlock, order[0] = kNone);
    ids[0] = ids[count + 1] = kEnd;
    ids[1] = symbols[0], previous[1] = 0, next[count] = count + 1;
    uint32_t best = kNone;
    for (uint32_t at = 1; at < count; ++at) {
      ids[at + 1] = symbols[at], previous[at + 1] = at, next[at] = at + 1;
      best = std::min(best, order[at] = rate(at, at + 1));
    }
    while (best < kNone) {
      const uint32_t at = best & 0xFF, before = previous[at], gone = next[at], after = next[gone];
      ids[at] = results[at], next[at] = after, previous[after] = at;
      const uint32_t with_before = rate(before, at), with_after = rate(at, after);
      // The scan leaves the new pairs out, so that it need not wait for their look-ups.
      order[before] = order[at] = order[gone] = kNone;
      best = std::min({least(order, count), with_before, with_after});
      order[before] = with_before, order[at] = with_after;
    }
    for (uint32_t at = 1; at <= count; at = next[at]) *symbols++ = ids[at];
    return symbols;
  }

  // O(n log n). An entry of the heap is out of date if its place has another rank by now.
  int32_t* by_heap(int32_t* ids, uint32_t count, Watch& watch) const {
    struct Link {
      uint32_t previous;
      uint32_t next;
      Merge merge;
    };
    Buffer<Link> storage;  // Unlike a vector, it is not filled before the watched loop.
    Link* const links = storage.room(count + 1);
    std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> heap;
    const auto rate = [&](uint32_t at) {
      Link& link = links[at];
      link.merge = link.next < count ? find(ids[at], ids[link.next]) : Merge{kNoRank, 0};
      if (link.merge.rank != kNoRank) heap.push(join(link.merge.rank, at));
    };
    for (uint32_t at = 0; at < count; ++at) {
      if (watch.stops_after(1)) return ids;
      links[at].previous = at - 1, links[at].next = at + 1;
      rate(at);
    }
    while (!heap.empty()) {
      if (watch.stops_after(1)) return ids;
      const uint32_t rank = heap.top() >> 32, at = static_cast<uint32_t>(heap.top());
      heap.pop();
      Link& link = links[at];
      if (link.merge.rank != rank) continue;
      Link& gone = links[link.next];
      ids[at] = link.merge.result, gone.merge.rank = kNoRank;
      link.next = gone.next, links[gone.next].previous = at;
      if (at > 0) rate(link.previous);
      rate(at);
    }
    int32_t* out = ids;
    for (uint32_t at = 0; at < count; at = links[at].next) *out++ = ids[at];
    return out;
  }

  StaticMap by_pair_;
};

}  // namespace keras_bpe
