// Merges a word of any length, in time that grows with that length and hardly faster.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "buffer.h"
#include "interruption.h"
#include "lockstep.h"
#include "merges.h"

namespace keras_bpe {

// Merges in place, in O(n log n), and returns the new end. An entry of the heap is out of date if
// its place has another rank by now.
inline int32_t* merge_by_heap(const Merges& merges, int32_t* ids, uint32_t count, StopToken& stop) {
  struct Link {
    uint32_t previous;
    uint32_t next;
    Merge merge;
  };
  Buffer<Link> storage;  // Unlike a vector, it is not filled before the loop that can be stopped.
  Link* const links = storage.room(count + 1);
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> heap;
  const auto rate = [&](uint32_t at) {
    Link& link = links[at];
    link.merge = link.next < count ? merges.find(ids[at], ids[link.next]) : Merge{};
    if (link.merge.rank != Merge::kNoRank) heap.push(uint64_t{link.merge.rank} << 32 | at);
  };
  for (uint32_t at = 0; at < count; ++at) {
    if (stop.stops_after(1)) return ids;
    links[at].previous = at - 1, links[at].next = at + 1;
    rate(at);
  }
  while (!heap.empty()) {
    if (stop.stops_after(1)) return ids;
    const uint32_t rank = heap.top() >> 32, at = static_cast<uint32_t>(heap.top());
    heap.pop();
    Link& link = links[at];
    if (link.merge.rank != rank) continue;
    Link& gone = links[link.next];
    ids[at] = link.merge.result, gone.merge.rank = Merge::kNoRank;
    link.next = gone.next, links[gone.next].previous = at;
    if (at > 0) rate(link.previous);
    rate(at);
  }
  int32_t* out = ids;
  for (uint32_t at = 0; at < count; at = links[at].next) *out++ = ids[at];
  return out;
}

// Tokens are right exactly when each two neighbours encode to themselves. So those of a prefix can
// be extended: merge the last few anew, together with some more symbols. If the first of them
// comes out as it was, every two neighbours have been seen in a right result. If not, redo more.
//
//     so far   ab|cd|e        block   cd|ef|g       now   ab|cd|ef|g
class Blocks {
 public:
  // Appends the tokens. It may overwrite the symbols.
  void merge(const Merges& merges, int32_t* symbols, size_t count, StopToken& stop,
             Buffer<int32_t>& tokens) {
    const size_t first = tokens.size();
    size_t done = 0, redone = 2, work = 0;
    while (done < count) {
      const size_t kept = tokens.size() - std::min(redone, tokens.size() - first);
      size_t from = done;
      for (size_t at = tokens.size(); at-- > kept;) {
        from -= merges.size_of(tokens.data()[at], symbols[from - 1]);
      }
      const size_t to = std::min(count, done + std::max(kWidth, 2 * (done - from)));
      if ((work += to - from) > 4 * count) {  // Merges can be made so that blocks keep failing.
        tokens.end_at(tokens.data() + first);
        return tokens.append(symbols, merge_by_heap(merges, symbols, count, stop) - symbols);
      }
      merge_block(merges, symbols + from, to - from, stop);
      if (stop.stops_after(to - from)) return;
      if (kept > first && block_.data()[0] != tokens.data()[kept]) {
        redone *= 2;
        continue;
      }
      tokens.end_at(tokens.data() + kept);
      tokens.append(block_.data(), block_.size());
      done = to, redone = 2;
    }
  }

 private:
  static constexpr size_t kWidth = 50;

  void merge_block(const Merges& merges, const int32_t* symbols, size_t count, StopToken& stop) {
    int32_t* const out = block_.reuse(count);
    if (count > Lockstep::kLongest) {
      std::copy_n(symbols, count, out);
      return block_.end_at(merge_by_heap(merges, out, count, stop));
    }
    alone_.clear();
    alone_.add(merges, symbols, count);
    alone_.run(merges);
    block_.end_at(alone_.write(0, out));
  }

  Lockstep alone_;
  Buffer<int32_t> block_;
};

}  // namespace keras_bpe
