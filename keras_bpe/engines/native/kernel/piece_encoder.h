// Turns pieces into ids, from the cache or else by merging.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "alphabet.h"
#include "buffer.h"
#include "merges.h"
#include "piece_cache.h"
#include "pretokenizer.h"
#include "steps.h"
#include "string_map.h"

namespace keras_bpe {

class PieceEncoder {
 public:
  struct Memory {
    PieceCache cache;
    Buffer<char> respelled;
  };

  // `seeds` are tokens that every cache starts with. `whole_pieces` are those that only
  // `ignore_merges` reaches: looking up the others costs more than it saves. `joinable` is that of
  // spec/tables.py. With a `space_mark`, pieces come with their spaces, and only those that the
  // cache lacks are rewritten.
  PieceEncoder(Alphabet alphabet, Merges merges, const StringMap& seeds, StringMap whole_pieces,
               std::vector<uint8_t> joinable, std::string space_mark)
      : alphabet_(std::move(alphabet)),
        merges_(std::move(merges)),
        whole_pieces_(std::move(whole_pieces)),
        joinable_(std::move(joinable)),
        space_mark_(std::move(space_mark)) {
    seeds.for_each([&](std::string_view piece, int64_t id) {
      if (piece.size() >= PieceKey::kLong) return;
      seeds_.push_back({PieceKey::of(piece), {static_cast<int32_t>(id)}, 1});
    });
  }

  void prepare(Memory& memory) const {
    for (const PieceCache::Slot& seed : seeds_) memory.cache.insert(seed);
  }

  // Nearly all pieces are short, known and of few ids, and take no branch here.
  VECTORIZED void encode(const Pieces pieces, Memory& memory, Buffer<int32_t>& ids) const {
    // A piece's slot is fetched from memory while the pieces before it are served.
    constexpr size_t kAhead = 32;
    PieceKey keys[kAhead];
    const PieceCache::Slot* slots[kAhead];
    const auto fetch = [&](size_t index) {
      const PieceKey key = keys[index % kAhead] = PieceKey::of_short(pieces[index]);
      __builtin_prefetch(slots[index % kAhead] = &memory.cache.bucket_of(key).front);
    };
    const auto room_from = [&](size_t index) {
      return ids.room((pieces.count - index) * PieceCache::kIdsInSlot);
    };
    for (size_t index = 0; index < std::min(kAhead, pieces.count); ++index) fetch(index);
    int32_t* out = room_from(0);
    for (size_t index = 0; index < pieces.count; ++index) {
      const PieceCache::Slot& slot = *slots[index % kAhead];
      if (__builtin_expect(slot.key == keys[index % kAhead] && slot.count <= PieceCache::kIdsInSlot,
                           true)) {
        std::memcpy(out, slot.ids, sizeof slot.ids);
        out += slot.count;
      } else {
        ids.end_at(out);
        encode_one(pieces[index], memory, ids);
        out = room_from(index);
      }
      if (index + kAhead < pieces.count) fetch(index + kAhead);
    }
    ids.end_at(out);
  }

 private:
  // Appends the ids that the cache has, or else those that `compute` appends.
  template <class Compute>
  static void cached(std::string_view piece, const PieceKey& key, PieceCache& cache,
                     Buffer<int32_t>& ids, Compute compute) {
    if (piece.size() > PieceCache::kLongestPiece) return compute();
    if (cache.recall(piece, key, ids)) return;
    const size_t before = ids.size();
    compute();
    cache.remember(piece, key, ids.data() + before, ids.size() - before);
  }

  __attribute__((noinline)) void encode_one(std::string_view piece, Memory& memory,
                                            Buffer<int32_t>& ids) const {
    cached(piece, PieceKey::of(piece), memory.cache, ids, [&] {
      const std::string_view spelled = respell(piece, memory.respelled);
      if (const int64_t* id = whole_pieces_.find(spelled)) {
        ids.push_back(static_cast<int32_t>(*id));
      } else {
        merge_in_parts(spelled, memory.cache, ids);
      }
    });
  }

  std::string_view respell(std::string_view piece, Buffer<char>& buffer) const {
    if (space_mark_.empty()) return piece;
    buffer.clear();
    replace_into(buffer, piece, " ", space_mark_);
    return {buffer.data(), buffer.size()};
  }

  // No token spans two bytes that are not joinable, and the parts recur more than the whole.
  void merge_in_parts(std::string_view piece, PieceCache& cache, Buffer<int32_t>& ids) const {
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(piece[at]); };
    for (size_t begin = 0, end = 1; begin < piece.size(); begin = end++) {
      while (end < piece.size() && joinable_[byte(end - 1) << 8 | byte(end)]) ++end;
      const std::string_view part = piece.substr(begin, end - begin);
      if (part.size() == piece.size() || part.size() <= 2) {
        merge(part, ids);
      } else {
        cached(part, PieceKey::of(part).as_part(), cache, ids, [&] { merge(part, ids); });
      }
    }
  }

  void merge(std::string_view part, Buffer<int32_t>& ids) const {
    int32_t* const symbols = ids.room(part.size());
    ids.end_at(merges_.apply(symbols, alphabet_.spell(part, symbols)));
  }

  Alphabet alphabet_;
  Merges merges_;
  std::vector<PieceCache::Slot> seeds_;
  StringMap whole_pieces_;
  std::vector<uint8_t> joinable_;
  std::string space_mark_;
};

}  // namespace keras_bpe
