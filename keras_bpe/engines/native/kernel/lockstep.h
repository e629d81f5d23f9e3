// Merges many short words at once: in each, the best-ranked pair, the leftmost on a tie.
//
// Each merge must wait for the look-ups of the one before, which mostly miss the processor's
// cache. So the words take turns, one merge each, and their waits overlap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "buffer.h"
#include "machine.h"
#include "merges.h"

namespace keras_bpe {

class Lockstep {
 public:
  static constexpr size_t kLongest = 250;  // A place fits in a byte.

  size_t size() const { return starts_.size(); }
  void clear() { starts_.clear(), active_.clear(), cells_.clear(), order_.clear(); }

  // Places count from 1, between two ends that merge with nothing.
  VECTORIZED void add(const Merges& merges, const int32_t* symbols, uint32_t count) {
    const auto start = static_cast<uint32_t>(cells_.size());
    const uint32_t width = (count + 1 + kBlock) / kBlock * kBlock;
    Cell* const cells = cells_.room(width);
    uint32_t* const order = order_.room(width);
    cells_.end_at(cells + width), order_.end_at(order + width);
    for (uint32_t at = 0; at < width; at += kBlock) std::fill_n(order + at, kBlock, kNone);
    const auto put = [&](uint32_t at, int32_t id, int32_t result) {
      cells[at] = {id, result, static_cast<uint8_t>(at - 1), static_cast<uint8_t>(at + 1)};
    };
    put(0, kEnd, 0), put(count + 1, kEnd, 0);
    for (uint32_t at = 1; at < count; ++at) {
      const Merge merge = merges.find(symbols[at - 1], symbols[at]);
      put(at, symbols[at - 1], merge.result);
      order[at] = merge.rank << 8 | at;
    }
    if (count > 0) put(count, symbols[count - 1], 0);
    starts_.push_back(start);
    active_.push_back({{}, {}, start, static_cast<uint8_t>(count), 0, 0});
  }

  VECTORIZED void run(const Merges& merges) {
    Word* const words = active_.data();
    for (size_t count = active_.size(); count > 0;) {
      size_t kept = 0;
      for (size_t index = 0; index < count; ++index) kept += merge_once(words[index], words[kept]);
      count = kept;
      for (size_t index = 0; index < count; ++index) ask_for_new_pairs(merges, words[index]);
    }
  }

  // Writes the tokens of a word that has been `run`, and returns their end.
  int32_t* write(size_t word, int32_t* out) const {
    const Cell* const cells = cells_.data() + starts_.data()[word];
    for (const Cell* cell = cells + 1; cell->id != kEnd; cell = cells + cell->next) {
      *out++ = cell->id;
    }
    return out;
  }

 private:
  static constexpr uint32_t kBlock = 32;
  static constexpr int32_t kEnd = INT32_MAX;
  static constexpr uint32_t kNone = Merge::kNoRank << 8;

  struct Cell {
    int32_t id;
    int32_t result;  // Of merging with the next.
    uint8_t previous;
    uint8_t next;
  };

  // Its last merge has made new pairs at `before` and `at`, which are being looked up.
  struct Word {
    StaticMap::Probe with_before;
    StaticMap::Probe with_after;
    uint32_t start;
    uint8_t count;
    uint8_t before;
    uint8_t at;
  };

  // Among few symbols, looking at all pairs is quicker than keeping them in order.
  __attribute__((always_inline)) static uint32_t least(const uint32_t* values, uint32_t count) {
    uint32_t result = UINT32_MAX;
    const uint32_t* const end = values + count;
    do {
#pragma GCC unroll 4  // Unrolled whole, it would not become vector instructions.
      for (uint32_t index = 0; index < kBlock; ++index) result = std::min(result, values[index]);
    } while ((values += kBlock) < end);
    return result;
  }

  // Says whether there was a pair to merge, and if so writes the word's `next_turn`.
  __attribute__((always_inline)) bool merge_once(const Word word, Word& next_turn) {
    Cell* const cells = cells_.data() + word.start;
    uint32_t* const order = order_.data() + word.start;
    uint32_t best = least(order, word.count);
    const auto take_in = [&](StaticMap::Probe probe, uint32_t at) {
      const Merge merge = Merges::answer(probe);
      cells[at].result = merge.result;
      best = std::min(best, order[at] = merge.rank << 8 | at);
    };
    take_in(word.with_before, word.before), take_in(word.with_after, word.at);
    if (best >= kNone) return false;
    const uint8_t at = best & 0xFF, before = cells[at].previous, gone = cells[at].next;
    const uint8_t after = cells[gone].next;
    cells[at].id = cells[at].result;
    cells[at].next = after, cells[after].previous = at;
    order[before] = order[at] = order[gone] = kNone;
    next_turn = {{}, {}, word.start, word.count, before, at};
    return true;
  }

  __attribute__((always_inline)) void ask_for_new_pairs(const Merges& merges, Word& word) const {
    const Cell *const cells = cells_.data() + word.start, &merged = cells[word.at];
    word.with_before = merges.ask(cells[word.before].id, merged.id);
    word.with_after = merges.ask(merged.id, cells[merged.next].id);
  }

  Buffer<uint32_t> starts_;  // Of each word, in the two below.
  Buffer<Cell> cells_;
  Buffer<uint32_t> order_;  // Each pair's rank, then its place.
  Buffer<Word> active_;
};

}  // namespace keras_bpe
