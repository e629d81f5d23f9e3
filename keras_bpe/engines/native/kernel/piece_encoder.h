// Turns pieces into ids, by the cheapest way that knows them: cache, vocabulary, merges.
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

  // `joinable` is that of spec/tables.py. With a `space_mark`, pieces come with their spaces, and
  // only those that the cache lacks are rewritten.
  PieceEncoder(Alphabet alphabet, Merges merges, StringMap whole_pieces,
               std::vector<uint8_t> joinable, std::string space_mark)
      : alphabet_(std::move(alphabet)),
        merges_(std::move(merges)),
        whole_pieces_(std::move(whole_pieces)),
        joinable_(std::move(joinable)),
        space_mark_(std::move(space_mark)) {}

  // Nearly all pieces are short, known and of few ids, and take no branch here.
  VECTORIZED void encode(const Pieces pieces, Memory& memory, Buffer<int32_t>& ids) const {
    constexpr size_t kBlock = 64;
    constexpr size_t kRoom = kBlock * PieceCache::kIdsInSlot;
    PieceKey keys[kBlock];
    const PieceCache::Slot* slots[kBlock];
    for (size_t first = 0; first < pieces.count; first += kBlock) {
      const size_t count = std::min(kBlock, pieces.count - first);
      for (size_t index = 0; index < count; ++index) {
        keys[index] = PieceKey::of_short(pieces[first + index]);
        __builtin_prefetch(slots[index] = &memory.cache.bucket_of(keys[index]).front);
      }
      int32_t* out = ids.room(kRoom);
      for (size_t index = 0; index < count; ++index) {
        const PieceCache::Slot& slot = *slots[index];
        if (__builtin_expect(slot.key == keys[index] && slot.count <= PieceCache::kIdsInSlot, 1)) {
          std::memcpy(out, slot.ids, sizeof slot.ids);
          out += slot.count;
        } else {
          ids.end_at(out);
          encode_one(pieces[first + index], memory, ids);
          out = ids.room(kRoom);
        }
      }
      ids.end_at(out);
    }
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
      if (part.size() == piece.size() || part.size() == 1) {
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
  StringMap whole_pieces_;
  std::vector<uint8_t> joinable_;
  std::string space_mark_;
};

}  // namespace keras_bpe
