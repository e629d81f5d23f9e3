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
#include "interruption.h"
#include "merges.h"
#include "piece_cache.h"
#include "pretokenizer.h"
#include "string_map.h"
#include "token_bytes.h"

namespace keras_bpe {

class PieceEncoder {
 public:
  struct Memory {
    PieceCache cache;
    struct {
      Buffer<char> respelled;
      Buffer<int32_t> symbols;
      Buffer<uint32_t> offsets;
    } scratch;
  };

  // `seeds` are tokens that every cache starts with. `whole_pieces` are those that only
  // `ignore_merges` reaches: looking up the others costs more than it saves. `joinable` is that of
  // spec/tables.py. With a `space_mark`, pieces come with their spaces, and only those that the
  // cache lacks are rewritten.
  PieceEncoder(Alphabet alphabet, Merges merges, const TokenBytes& tokens,
               const std::vector<int32_t>& seeds, const std::vector<int32_t>& whole_pieces,
               std::vector<uint8_t> joinable, std::string space_mark)
      : alphabet_(std::move(alphabet)),
        merges_(std::move(merges)),
        joinable_(std::move(joinable)),
        space_mark_(std::move(space_mark)) {
    for (const int32_t id : whole_pieces) whole_pieces_[tokens[id]] = id;
    for (const int32_t id : seeds) {
      if (tokens[id].size() < PieceKey::kLong)
        seeds_.push_back({PieceKey::of(tokens[id]), {id}, 1});
    }
  }

  void prepare(Memory& memory) const {
    for (const PieceCache::Slot& seed : seeds_) memory.cache.insert(seed);
  }

  // Appends the ids. `piece_ends`, if given, gets the size of `ids` after each piece.
  // Nearly all pieces are short, known and of few ids, and take no branch here.
  VECTORIZED void encode(const Pieces pieces, Memory& memory, Watch& watch, Buffer<int32_t>& ids,
                         size_t* piece_ends) const {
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
        encode_one(pieces[index], memory, watch, ids);
        out = room_from(index);
      }
      if (piece_ends) piece_ends[index] = out - ids.data();
      if (index + kAhead < pieces.count) fetch(index + kAhead);
    }
    ids.end_at(out);
  }

  // The bytes of text that each id stands for, or null if that depends on the text.
  const uint16_t* token_sizes() const {
    return alphabet_.byte_level && alphabet_.knows_all_bytes ? alphabet_.symbol_counts.data()
                                                             : nullptr;
  }

  // Calls `add(span)` for each of the `count` ids that `piece` gave, with its bytes in the piece.
  // Dropped text goes to the token before it.
  template <class Add>
  void locate(std::string_view piece, const int32_t* ids, size_t count, Memory& memory,
              Add add) const {
    const Span whole = {0, static_cast<uint32_t>(piece.size())};
    if (count == 1 && !drops_text_) return add(whole);
    const std::string_view spelled = respell(piece, memory);
    if (count == 1 && whole_pieces_.find(spelled)) return add(whole);

    int32_t* const symbols = memory.scratch.symbols.reuse(spelled.size());
    uint32_t* const offsets = memory.scratch.offsets.reuse(spelled.size() + 1);
    uint32_t* end = offsets;
    alphabet_.spell(spelled, symbols, [&](size_t offset) { *end++ = offset; });
    *end++ = spelled.size();
    if (spelled.size() != piece.size()) undo_respelling(piece, offsets, end);
    for (size_t index = 0, symbol = 0; index < count; ++index) {
      // The unknown token and a fallback byte are one symbol, however long their names are.
      const size_t size = symbols[symbol] == ids[index] ? 1 : alphabet_.symbol_counts[ids[index]];
      add(Span{offsets[symbol], offsets[symbol + size]});
      symbol += size;
    }
  }

 private:
  // Appends the ids that the cache has, or else those that `compute` appends.
  template <class Compute>
  static void cached(std::string_view piece, const PieceKey& key, PieceCache& cache,
                     const Watch& watch, Buffer<int32_t>& ids, Compute compute) {
    if (piece.size() > PieceCache::kLongestPiece) return compute();
    if (cache.recall(piece, key, ids)) return;
    const size_t before = ids.size();
    compute();
    if (!watch.stopped()) cache.remember(piece, key, ids.data() + before, ids.size() - before);
  }

  __attribute__((noinline)) void encode_one(std::string_view piece, Memory& memory, Watch& watch,
                                            Buffer<int32_t>& ids) const {
    cached(piece, PieceKey::of(piece), memory.cache, watch, ids, [&] {
      const std::string_view spelled = respell(piece, memory);
      if (const int64_t* id = whole_pieces_.find(spelled)) {
        ids.push_back(static_cast<int32_t>(*id));
      } else {
        merge_in_parts(spelled, memory.cache, watch, ids);
      }
    });
  }

  std::string_view respell(std::string_view piece, Memory& memory) const {
    if (space_mark_.empty()) return piece;
    Buffer<char>& spelled = memory.scratch.respelled;
    char* out = spelled.reuse(piece.size() * space_mark_.size());
    for (const char byte : piece) {
      if (byte == ' ') {
        out = std::copy(space_mark_.begin(), space_mark_.end(), out);
      } else {
        *out++ = byte;
      }
    }
    spelled.end_at(out);
    return {spelled.data(), spelled.size()};
  }

  // Turns ascending offsets in the respelled piece into offsets in the piece.
  void undo_respelling(std::string_view piece, uint32_t* offset, const uint32_t* end) const {
    size_t spelled_end = 0;
    for (uint32_t at = 0; at < piece.size(); ++at) {
      spelled_end += piece[at] == ' ' ? space_mark_.size() : 1;
      while (offset < end && *offset < spelled_end) *offset++ = at;
    }
    *offset = piece.size();
  }

  // No token spans two bytes that are not joinable, and the parts recur more than the whole.
  void merge_in_parts(std::string_view piece, PieceCache& cache, Watch& watch,
                      Buffer<int32_t>& ids) const {
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(piece[at]); };
    for (size_t begin = 0, end = 1; begin < piece.size(); begin = end++) {
      while (end < piece.size() && joinable_[byte(end - 1) << 8 | byte(end)]) ++end;
      const std::string_view part = piece.substr(begin, end - begin);
      if (watch.stops_after(part.size())) return;
      const auto merge = [&] {
        int32_t* const symbols = ids.room(part.size());
        ids.end_at(merges_.apply(symbols, alphabet_.spell(part, symbols, [](size_t) {}), watch));
      };
      if (part.size() == piece.size() || part.size() <= 2) {
        merge();
      } else {
        cached(part, PieceKey::of(part).as_part(), cache, watch, ids, merge);
      }
    }
  }

  Alphabet alphabet_;
  bool drops_text_ = !alphabet_.knows_all_bytes && alphabet_.unknown_id < 0;
  Merges merges_;
  std::vector<PieceCache::Slot> seeds_;
  StringMap whole_pieces_;
  std::vector<uint8_t> joinable_;
  std::string space_mark_;
};

}  // namespace keras_bpe
