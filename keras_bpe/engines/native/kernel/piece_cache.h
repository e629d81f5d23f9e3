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

#ifndef KW
#define KW 2
#define NI 3
#define BB 17
#endif

namespace keras_bpe {

// A short piece's bytes, then zeros, and in the last byte its length. A longer piece's key has its
// hash in place of the bytes.
struct PieceKey {
  static constexpr size_t kWords = KW;
  static constexpr size_t kLong = 8 * kWords;
  using Words = std::array<uint64_t, kWords>;

  Words words;

  // Right for short pieces. For long ones it gives a key that no slot has, and takes no time.
  static PieceKey of_short(std::string_view piece) {
    static constexpr auto kMasks = [] {
      std::array<Words, kLong + 1> masks = {};
      for (size_t length = 0; length < kLong; ++length) {
        for (size_t at = 0; 8 * at < length; ++at) masks[length][at] = low_bytes(length - 8 * at);
      }
      return masks;
    }();
    const uint64_t length = std::min(piece.size(), kLong);
    PieceKey key;
    for (size_t at = 0; at < kWords; ++at) {
      key.words[at] = load_word(piece.data() + 8 * at) & kMasks[length][at];
    }
    key.words.back() |= length << 56;
    return key;
  }

  static PieceKey of(std::string_view piece) {
    if (piece.size() < kLong) return of_short(piece);
    PieceKey key = {{hash_bytes(piece)}};
    key.words.back() = uint64_t{kLong} << 56 | piece.size();
    return key;
  }

  // The same bytes as a part of a piece, which may have other ids: see `ignore_merges`.
  PieceKey as_part() const {
    PieceKey key = *this;
    key.words.back() |= uint64_t{1} << 63;
    return key;
  }

  uint64_t hash() const {
    uint64_t hash = 0;
    for (size_t at = 0; at < kWords; ++at) hash += words[at] * kOddNumbers[at];
    return hash;
  }

  bool operator==(const PieceKey& other) const {
    uint64_t difference = 0;
    for (size_t at = 0; at < kWords; ++at) difference |= words[at] ^ other.words[at];
    return difference == 0;
  }
};

class PieceCache {
 public:
  static constexpr size_t kLongestPiece = 256;
  static constexpr size_t kIdsInSlot = NI;

  // For a long piece or many ids, `ids[0]` says where in the store the ids are, then the bytes.
  struct Slot {
    PieceKey key;
    int32_t ids[kIdsInSlot];
    uint32_t count;
  };

  struct alignas(64) Bucket {
    Slot front;
    Slot back;
  };

  PieceCache() { clear(); }

  Bucket& bucket_of(const PieceKey& key) { return buckets_[key.hash() >> (64 - kBucketBits)]; }

  // Appends the piece's ids, if they are known.
  bool recall(std::string_view piece, const PieceKey& key, Buffer<int32_t>& ids) {
    Bucket& bucket = bucket_of(key);
    if (!(bucket.front.key == key)) {
      if (!(bucket.back.key == key)) return false;
      std::swap(bucket.front, bucket.back);
    }
    const Slot& slot = bucket.front;
    const int32_t* known = fits_slot(piece, slot.count) ? slot.ids : &store_[slot.ids[0]];
    if (piece.size() >= PieceKey::kLong &&
        std::memcmp(known + slot.count, piece.data(), piece.size()) != 0) {
      return false;
    }
    ids.append(known, slot.count);
    return true;
  }

  void remember(std::string_view piece, const PieceKey& key, const int32_t* ids, size_t count) {
    Slot slot = {key, {}, static_cast<uint32_t>(count)};
    if (fits_slot(piece, count)) {
      std::copy_n(ids, count, slot.ids);
    } else {
      const size_t kept_bytes = piece.size() < PieceKey::kLong ? 0 : piece.size();
      const size_t size = count + (kept_bytes + 3) / 4;
      if (stored_ + size > kStoreSize) clear();
      slot.ids[0] = static_cast<int32_t>(stored_);
      std::memcpy(std::copy_n(ids, count, &store_[stored_]), piece.data(), kept_bytes);
      stored_ += size;
    }
    Bucket& bucket = bucket_of(key);
    (bucket.front.key == PieceKey{} ? bucket.front : bucket.back) = slot;
  }

 private:
  static constexpr int kBucketBits = BB;
  static constexpr size_t kStoreSize = 1 << 22;

  static bool fits_slot(std::string_view piece, size_t count) {
    return piece.size() < PieceKey::kLong && count <= kIdsInSlot;
  }

  void clear() {
    std::fill_n(buckets_.get(), 1 << kBucketBits, Bucket{});
    stored_ = 0;
  }

  Allocation<Bucket> buckets_ = allocate_table<Bucket>(1 << kBucketBits);
  Allocation<int32_t> store_ = allocate_table<int32_t>(kStoreSize);
  size_t stored_ = 0;
};

}  // namespace keras_bpe
