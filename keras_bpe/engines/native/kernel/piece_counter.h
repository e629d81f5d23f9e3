// Counts the distinct pieces of a corpus, on several threads that each keep counts of their own.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "pretokenizer.h"
#include "string_map.h"
#include "threads.h"

namespace keras_bpe {

class PieceCounter {
 public:
  PieceCounter(const Pretokenizer& pretokenizer, size_t threads)
      : pretokenizer_(pretokenizer), tallies_(threads) {}

  void add(const std::vector<Document>& documents, Allowed allowed, Interruption& interruption) {
    const std::vector<Chunk> chunks = chunks_of(documents);
    const size_t threads = std::min(tallies_.size(), 1 + length_of(documents) / kLeastShare);
    std::atomic<size_t> next_chunk = 0;
    in_parallel(threads, interruption, [&](size_t number) {
      Tally& tally = tallies_[number];
      for (size_t index; (index = next_chunk++) < chunks.size();) {
        pretokenizer_.cut(chunks[index], allowed, /*trace=*/false, tally.scratch);
        tally.scratch.for_each_segment([&](Pieces pieces, const Boundary&) {
          for (size_t at = 0; at < pieces.count; ++at) ++tally.counts[pieces[at]];
        });
      }
    });
  }

  StringMap total() && {
    StringMap total = std::move(tallies_[0].counts);
    for (; tallies_.size() > 1; tallies_.pop_back()) {
      tallies_.back().counts.for_each(
          [&](std::string_view piece, int64_t count) { total[piece] += count; });
    }
    return total;
  }

 private:
  struct alignas(64) Tally {
    Pretokenizer::Scratch scratch;
    StringMap counts;
  };

  const Pretokenizer& pretokenizer_;
  std::vector<Tally> tallies_;
};

}  // namespace keras_bpe
