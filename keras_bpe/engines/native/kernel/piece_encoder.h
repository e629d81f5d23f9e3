// Turns pieces into ids, from the cache or else by merging.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "alphabet.h"
#include "buffer.h"
#include "interruption.h"
#include "merge_queue.h"
#include "merges.h"
#include "piece_cache.h"
#include "pretokenizer.h"
#include "string_map.h"
#include "token_bytes.h"

namespace keras_bpe {

class PieceEncoder {
  // A piece whose ids the cache does not give at once. The ids of all other pieces, the hits, are
  // collected first, and those of the misses are put between them at the end.
  //
  //     pieces   The | zymurgy | of      hits   464 286      miss   piece 1, after 1 hit
  struct Miss {
    enum Source : uint32_t { kRecalled, kMerged, kRepeated };

    PieceKey key;
    uint32_t piece;
    uint32_t hits_before;
    Source source;
    uint32_t index;  // Among the recalled ids, or else the number of a piece in the queue.
    uint32_t count;  // Of recalled ids.
  };

  struct Probe {
    PieceKey key;
    const PieceCache::Slot* slot;
  };

 public:
  struct Memory {
    PieceCache cache;
    struct {
      Buffer<char> respelled;
      Buffer<int32_t> symbols;
      Buffer<uint32_t> offsets;
      Buffer<Probe> probes;
      Buffer<int32_t> hits;
      Buffer<Miss> misses;
      Buffer<int32_t> recalled;
      MergeQueue queue;
    } scratch;
    std::array<uint32_t, 256> recent_misses = {};  // By hash, the indexes of misses.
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
  //
  // Nearly all the time goes to waiting for memory. So each step is done for all pieces before the
  // next is, and fetches what that will need.
  void encode(Pieces pieces, Memory& memory, StopToken& stop, Buffer<int32_t>& ids,
              size_t* piece_ends) const {
    piece_ends ? serve_common_pieces<true>(pieces, memory, piece_ends)
               : serve_common_pieces<false>(pieces, memory, nullptr);
    recall_or_merge(pieces, memory, stop);
    if (!stop.stopped()) interleave(pieces, memory, ids, piece_ends);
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
  // A shorter stretch is not worth looking for places to cut it.
  static constexpr size_t kShortWord = 24;

  // Nearly all pieces are short, known and of few ids, and take no branch here.
  template <bool kNotesEnds>
  VECTORIZED static void serve_common_pieces(const Pieces pieces, Memory& memory,
                                             size_t* piece_ends) {
    // A slot is fetched from memory while so many earlier pieces are served.
    constexpr size_t kLead = 48;
    const PieceCache::Bucket* const buckets = memory.cache.buckets();
    Probe* const __restrict probes = memory.scratch.probes.reuse(pieces.count);
    int32_t* const hits = memory.scratch.hits.reuse(pieces.count * PieceCache::kIdsInSlot);
    int32_t* out = hits;
    Miss* miss = memory.scratch.misses.reuse(pieces.count);
    size_t begin = pieces.bounds[0];
    const auto ask = [&](size_t at) __attribute__((always_inline)) {
      const size_t end = pieces.bounds[at + 1];
      const PieceKey key = PieceKey::of_short({pieces.bytes + begin, end - begin});
      __builtin_prefetch(probes[at].slot = &buckets[PieceCache::index_of(key)].front);
      probes[at].key.words[0] = key.words[0], probes[at].key.words[1] = key.words[1];
      begin = end;
    };
    const auto serve = [&](size_t at) __attribute__((always_inline)) {
      const PieceCache::Slot& slot = *probes[at].slot;
      const uint32_t count = slot.count;
      if (__builtin_expect(slot.key == probes[at].key && count <= PieceCache::kIdsInSlot, 1)) {
        slot.copy_ids(out);
        out += count;
      } else {
        miss->piece = at, miss++->hits_before = out - hits;
      }
      if constexpr (kNotesEnds) piece_ends[at] = out - hits;
    };
    const size_t lead = std::min(kLead, pieces.count);
    for (size_t at = 0; at < lead; ++at) ask(at);
#pragma GCC unroll 4
    for (size_t at = lead; at < pieces.count; ++at) ask(at), serve(at - kLead);
    for (size_t at = pieces.count - lead; at < pieces.count; ++at) serve(at);
    memory.scratch.hits.end_at(out);
    memory.scratch.misses.end_at(miss);
  }

  void recall_or_merge(Pieces pieces, Memory& memory, StopToken& stop) const {
    auto& scratch = memory.scratch;
    Miss* const misses = scratch.misses.data();
    const uint32_t count = scratch.misses.size();
    for (Miss* miss = misses; miss < misses + count; ++miss) {
      miss->key = PieceKey::of(pieces[miss->piece].substr(0, PieceCache::kLongestPiece));
      miss->source = Miss::kRecalled;
      memory.cache.prefetch_bucket(miss->key);
    }
    for (uint32_t at = 0; at < count; ++at) memory.cache.prefetch_ids(misses[at].key);
    scratch.recalled.reuse(0), scratch.queue.clear();
    for (uint32_t at = 0, queued = 0; at < count; ++at) {
      Miss& miss = misses[at];
      const std::string_view piece = pieces[miss.piece];
      miss.index = scratch.recalled.size();
      if (recall(piece, miss.key, memory)) {
        miss.count = scratch.recalled.size() - miss.index;
        continue;
      }
      // A rare word tends to come again soon, before the cache has it.
      const uint32_t earlier = std::exchange(memory.recent_misses[miss.key.hash() >> 56], at);
      if (earlier < at && misses[earlier].source != Miss::kRecalled &&
          misses[earlier].key == miss.key && pieces[misses[earlier].piece] == piece) {
        miss.source = Miss::kRepeated, miss.index = misses[earlier].index;
      } else {
        miss.source = Miss::kMerged, miss.index = queued++;
        enqueue(respell(piece, memory), memory, stop);
        if (stop.stopped()) return;
      }
    }
    scratch.queue.finish(merges_);
  }

  // Appends the piece's ids to those recalled, if they need no merging.
  bool recall(std::string_view piece, const PieceKey& key, Memory& memory) const {
    Buffer<int32_t>& ids = memory.scratch.recalled;
    if (PieceCache::takes(piece) && memory.cache.recall(piece, key, ids)) return true;
    const int64_t* id =
        whole_pieces_.empty() ? nullptr : whole_pieces_.find(respell(piece, memory));
    if (!id) return false;
    ids.push_back(static_cast<int32_t>(*id));
    if (PieceCache::takes(piece)) memory.cache.remember(piece, key, ids.data() + ids.size() - 1, 1);
    return true;
  }

  // No token spans two bytes that are not joinable, so a long piece is cut there.
  void enqueue(std::string_view piece, Memory& memory, StopToken& stop) const {
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(piece[at]); };
    for (size_t begin = 0, end; begin < piece.size(); begin = end) {
      end = std::min(piece.size(), begin + kShortWord);
      while (end < piece.size() && joinable_[byte(end - 1) << 8 | byte(end)]) ++end;
      if (stop.stops_after(end - begin)) return;
      int32_t* const symbols = memory.scratch.symbols.reuse(end - begin);
      int32_t* const last =
          alphabet_.spell(piece.substr(begin, end - begin), symbols, [](size_t) {});
      memory.scratch.queue.add(merges_, symbols, last - symbols, end == piece.size(), stop);
    }
  }

  VECTORIZED static void interleave(Pieces pieces, Memory& memory, Buffer<int32_t>& ids,
                                    size_t* piece_ends) {
    auto& scratch = memory.scratch;
    size_t hits_done = 0, pieces_done = 0;
    const auto append = [&](Ids some) {
      ids.end_at(copy_few(some.data, some.size, ids.room(some.size)));
    };
    const auto copy_hits = [&](size_t hits_end, size_t pieces_end) {
      for (; piece_ends && pieces_done < pieces_end; ++pieces_done) {
        piece_ends[pieces_done] += ids.size() - hits_done;
      }
      append({scratch.hits.data() + hits_done, hits_end - hits_done});
      hits_done = hits_end;
    };
    for (size_t at = 0; at < scratch.misses.size(); ++at) {
      const Miss& miss = scratch.misses.data()[at];
      copy_hits(miss.hits_before, miss.piece);
      const Ids own = miss.source == Miss::kRecalled
                          ? Ids{scratch.recalled.data() + miss.index, miss.count}
                          : scratch.queue.ids_of(miss.index);
      append(own);
      if (miss.source == Miss::kMerged && PieceCache::takes(pieces[miss.piece])) {
        memory.cache.remember(pieces[miss.piece], miss.key, own.data, own.size);
      }
    }
    copy_hits(scratch.hits.size(), pieces.count);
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

  Alphabet alphabet_;
  bool drops_text_ = !alphabet_.knows_all_bytes && alphabet_.unknown_id < 0;
  Merges merges_;
  std::vector<PieceCache::Slot> seeds_;
  StringMap whole_pieces_;
  std::vector<uint8_t> joinable_;
  std::string space_mark_;
};

}  // namespace keras_bpe
