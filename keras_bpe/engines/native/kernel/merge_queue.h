// Collects the pieces that must be merged, so that many are merged at once.
#pragma once

#include <cstdint>

#include "buffer.h"
#include "interruption.h"
#include "lockstep.h"
#include "long_words.h"
#include "merges.h"

namespace keras_bpe {

// A piece is one or more *words*: stretches of symbols that no merge joins.
class MergeQueue {
 public:
  void clear() { forget_waiting(), tokens_.reuse(0), ends_.clear(); }

  // It may overwrite the symbols.
  void add(const Merges& merges, int32_t* symbols, size_t count, bool closes_piece,
           StopToken& stop) {
    if (count <= Lockstep::kLongest) {
      waiting_.add(merges, symbols, count);
      closes_piece_.push_back(closes_piece);
      waiting_symbols_ += count;
      if (waiting_.size() == kMostWaiting) finish(merges);
      return;
    }
    finish(merges);
    blocks_.merge(merges, symbols, count, stop, tokens_);
    if (closes_piece) ends_.push_back(tokens_.size());
  }

  void finish(const Merges& merges) {
    waiting_.run(merges);
    int32_t* out = tokens_.room(waiting_symbols_);
    for (size_t word = 0; word < waiting_.size(); ++word) {
      out = waiting_.write(word, out);
      if (closes_piece_.data()[word]) ends_.push_back(out - tokens_.data());
    }
    tokens_.end_at(out);
    forget_waiting();
  }

  // Once it is finished. Pieces are numbered as they came.
  Ids ids_of(size_t piece) const {
    const size_t begin = piece == 0 ? 0 : ends_.data()[piece - 1];
    return {tokens_.data() + begin, ends_.data()[piece] - begin};
  }

 private:
  static constexpr size_t kMostWaiting = 64;

  void forget_waiting() { waiting_.clear(), closes_piece_.clear(), waiting_symbols_ = 0; }

  Lockstep waiting_;
  size_t waiting_symbols_ = 0;
  Buffer<bool> closes_piece_;
  Blocks blocks_;
  Buffer<int32_t> tokens_;
  Buffer<size_t> ends_;
};

}  // namespace keras_bpe
