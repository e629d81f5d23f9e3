// Remembers the ids of recent pieces, in a fixed amount of memory. One thread uses it at a time.
//
// A piece can only be in the two slots of its bucket, so pieces that collide cost a miss and never
// a search. The front slot has the one that was found last.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "buffer.h"
#include "hash.h"
#include "machine.h"

namespace keras_bpe {

// A short piece's bytes, then zeros, and in the last byte its length. A longer piece's key has its
// hash in place of the bytes.
struct PieceKey {
  static constexpr size_t kWords = 2;
  static constexpr size_t kLong = 8 * kWords;
  using Words = std::array<uint64_t, kWords>;

  Words words;

  // Right for short pieces. For long ones it gives a key that no slot has, and takes no time.
  static PieceKey of_short(std::string_view piece) {
    struct alignas(32) Form {
      Words mask;
      uint64_t length;
    };
    static constexpr auto kForms = [] {
      std::array<Form, kLong + 1> forms = {};
      for (uint64_t length = 0; length <= kLong; ++length) {
        forms[length].length = length << 56;
        for (size_t at = 0; 8 * at < length % kLong; ++at) {
          forms[length].mask[at] = low_bytes(length - 8 * at);
        }
      }
      return forms;
    }();
    const Form& form = kForms[std::min(piece.size(), kLong)];
    return {{load_word(piece.data()) & form.mask[0],
             (load_word(piece.data() + 8) & form.mask[1]) | form.length}};
  }

  static PieceKey of(std::string_view piece) {
    if (piece.size() < kLong) return of_short(piece);
    PieceKey key = {{hash_bytes(piece)}};
    key.words.back() = uint64_t{kLong} << 56 | piece.size();
    return key;
  }

  // One multiplication, since it is made for each piece. A collision costs only a miss. The factor
  // 9 takes no time, and tells a piece from one with its halves swapped.
  uint64_t hash() const { return (words[0] + 9 * words[1]) * kOddNumbers[0]; }

  bool operator==(const PieceKey& other) const {
    uint64_t difference = 0;
    for (size_t at = 0; at < kWords; ++at) difference |= words[at] ^ other.words[at];
    return difference == 0;
  }
};

class PieceCache {
 public:
  static constexpr size_t kLongestPiece = 256;
  static constexpr size_t kIdsInSlot = 3;

  // For a long piece or many ids, `ids[0]` says where in the store the ids are, then the bytes.
  struct Slot {
    PieceKey key;
    int32_t ids[kIdsInSlot];
    uint32_t count;

    // One move, which takes the count along. So `out` needs slack.
    void copy_ids(int32_t* out) const {
      std::memcpy(out, reinterpret_cast<const char*>(this) + sizeof key, sizeof ids + sizeof count);
    }
  };

  struct alignas(64) Bucket {
    Slot front;
    Slot back;
  };

  PieceCache() { clear(); }

  static bool takes(std::string_view piece) { return piece.size() <= kLongestPiece; }
  static size_t index_of(const PieceKey& key) { return key.hash() >> (64 - kBucketBits); }
  const Bucket* buckets() const { return buckets_.data(); }

  void prefetch_bucket(const PieceKey& key) { __builtin_prefetch(&bucket_of(key)); }

  // Starts to fetch what `recall` will need beyond the bucket.
  void prefetch_ids(const PieceKey& key) {
    Bucket& bucket = bucket_of(key);
    const Slot& slot = bucket.front.key == key ? bucket.front : bucket.back;
    // A word of wide letters has many ids and bytes, which reach into a second line of the cache.
    for (const int32_t next : {0, 16})
      __builtin_prefetch(&store_[(size_t(slot.ids[0]) + next) & (kStoreSize - 1)]);
  }

  // Appends the piece's ids, if they are known.
  bool recall(std::string_view piece, const PieceKey& key, Buffer<int32_t>& ids) {
    Bucket& bucket = bucket_of(key);
    if (!(bucket.front.key == key)) {
      if (!(bucket.back.key == key)) return false;
      std::swap(bucket.front, bucket.back);
    }
    const Slot& slot = bucket.front;
    if (fits_slot(piece, slot.count)) {
      int32_t* const out = ids.room(kIdsInSlot);
      slot.copy_ids(out);
      ids.end_at(out + slot.count);
      return true;
    }
    const int32_t* const stored = &store_[slot.ids[0]];
    const auto* const bytes = reinterpret_cast<const char*>(stored + slot.count);
    if (piece.size() >= PieceKey::kLong && !same_bytes(piece, {bytes, piece.size()})) return false;
    ids.end_at(copy_few(stored, slot.count, ids.room(slot.count)));
    return true;
  }

  // The piece and the ids lie in Buffers.
  void remember(std::string_view piece, const PieceKey& key, const int32_t* ids, size_t count) {
    Slot slot = {key, {}, static_cast<uint32_t>(count)};
    if (fits_slot(piece, count)) {
      std::memcpy(slot.ids, ids, sizeof slot.ids);
    } else {
      const size_t kept_bytes = piece.size() < PieceKey::kLong ? 0 : piece.size();
      const size_t size = count + (kept_bytes + 3) / 4;
      if (stored_ + size + Buffer<int32_t>::kSlack > store_.size()) clear();
      slot.ids[0] = static_cast<int32_t>(stored_);
      int32_t* const after_ids = copy_few(ids, count, &store_[stored_]);
      copy_few(piece.data(), kept_bytes, reinterpret_cast<char*>(after_ids));
      stored_ += size;
    }
    insert(slot);
  }

  void insert(const Slot& slot) {
    Bucket& bucket = bucket_of(slot.key);
    (bucket.front.key == PieceKey{} ? bucket.front : bucket.back) = slot;
  }

 private:
  static constexpr int kBucketBits = 17;
  static constexpr size_t kStoreSize = 1 << 21;

  Bucket& bucket_of(const PieceKey& key) { return buckets_[index_of(key)]; }

  static bool fits_slot(std::string_view piece, size_t count) {
    return piece.size() < PieceKey::kLong && count <= kIdsInSlot;
  }

  void clear() {
    std::fill(buckets_.begin(), buckets_.end(), Bucket{});
    stored_ = store_[0] = 0;  // This also maps its first page, which can take milliseconds.
  }

  Table<Bucket> buckets_ = Table<Bucket>(1 << kBucketBits);  // 8 MiB
  Table<int32_t> store_ = Table<int32_t>(kStoreSize);        // 8 MiB
  size_t stored_ = 0;
};

}  // namespace keras_bpe
