// The tokens of a batch, where the workers have put them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "buffer.h"
#include "origins.h"

namespace keras_bpe {

// The starts and ends are empty unless spans are asked for.
struct Tokens {
  using Column = Buffer<int32_t> Tokens::*;

  Buffer<int32_t> ids;
  Buffer<int32_t> starts;
  Buffer<int32_t> ends;

  size_t capacity() const { return ids.capacity() + starts.capacity() + ends.capacity(); }
  void clear() { ids.reuse(0), starts.reuse(0), ends.reuse(0); }
  void add_span(Span span) { starts.push_back(span.begin), ends.push_back(span.end); }
};

// Where the tokens of a document are, or those of a part of one.
struct Place {
  Tokens* tokens;
  size_t begin;
  size_t count;
  size_t row;
};

class Rows {
 public:
  explicit Rows(std::vector<Place> places) : places_(std::move(places)) {
    for (const Place& place : places_) token_count_ += place.count;
  }

  size_t size() const { return places_.empty() ? 0 : places_.back().row + 1; }
  size_t token_count() const { return token_count_; }

  // Row `i` is the tokens from `splits[i]` up to `splits[i + 1]`. Both of these return the end.
  template <class Integer>
  Integer* write_splits(Integer* splits) const {
    Integer total = splits[0] = 0;
    for (const Place& place : places_) splits[place.row + 1] = total += place.count;
    return splits + size() + 1;
  }

  int32_t* write(Tokens::Column column, int32_t* out) const {
    for (const Place& place : places_) {
      out = std::copy_n((place.tokens->*column).data() + place.begin, place.count, out);
    }
    return out;
  }

  // As `write`, once. A large column that one worker has in order is taken from it, not copied.
  Buffer<int32_t> take(Tokens::Column column) const {
    if (token_count_ >= kLeastToTake && lie_in_order()) {
      Buffer<int32_t>& own = places_[0].tokens->*column;
      if (own.size() == token_count_ && own.capacity() <= 3 * token_count_) {
        return std::exchange(own, {});
      }
    }
    Buffer<int32_t> values;
    values.end_at(write(column, values.room(token_count_)));
    return values;
  }

 private:
  static constexpr size_t kLeastToTake = 1 << 19;  // Fewer are copied within the processor's cache.

  bool lie_in_order() const {
    size_t next = 0;
    return std::all_of(places_.begin(), places_.end(), [&](const Place& place) {
      return place.tokens == places_[0].tokens &&
             place.begin == std::exchange(next, next + place.count);
    });
  }

  std::vector<Place> places_;
  size_t token_count_ = 0;
};

}  // namespace keras_bpe
