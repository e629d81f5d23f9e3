// A map from integers that never changes, and answers without a branch.
//
// It is a perfect hash table: keys fall into small groups, and each group has a seed, found by
// trial, that sends its keys to slots of their own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "hash.h"

namespace keras_bpe {

class StaticMap {
 public:
  static constexpr uint64_t kMissing = ~uint64_t{0};

  struct Entry {
    uint64_t key = kMissing;
    uint64_t value = kMissing;
  };

  static const Entry kFree;

  explicit StaticMap(const std::vector<Entry>& entries) {
    while (!place_all(entries)) {
      if (++salt_ == kAttempts) throw std::invalid_argument("A table holds the same key twice.");
    }
  }

  // Maps each key to its place, counted from 1: the edges of a trie to their states.
  static StaticMap numbering(const std::vector<int64_t>& keys) {
    std::vector<Entry> entries;
    for (const uint64_t key : keys) entries.push_back({key, entries.size() + 1});
    return StaticMap(entries);
  }

  // A look-up whose slot is on its way from memory. By default, of a key that is missing.
  struct Probe {
    const Entry* slot = &kFree;
    uint64_t key = 0;

    uint64_t value() const { return slot->value | -static_cast<uint64_t>(slot->key != key); }
  };

  Probe probe(uint64_t key) const {
    const uint64_t hash = hash_of(key);
    const Entry* const slot = &slots_[slot_of(hash, seeds_[scale(hash, group_count_)])];
    __builtin_prefetch(slot);
    return {slot, key};
  }

  uint64_t find(uint64_t key) const { return probe(key).value(); }

 private:
  static constexpr uint64_t kAttempts = 16;
  using Group = std::vector<Entry>;

  uint64_t hash_of(uint64_t key) const { return hash_word(key + salt_ * kOddNumbers[2]); }

  size_t slot_of(uint64_t hash, uint64_t seed) const {
    return scale((hash ^ seed * kOddNumbers[1]) * kOddNumbers[3], slot_count_);
  }

  bool place_all(const std::vector<Entry>& entries) {
    slot_count_ = entries.size() + entries.size() / 4 + 16;
    group_count_ = entries.size() / 4 + 1;
    slots_.assign(slot_count_, Entry{});
    seeds_.assign(group_count_, 0);
    std::vector<Group> groups(group_count_);
    for (const Entry& entry : entries) {
      groups[scale(hash_of(entry.key), group_count_)].push_back(entry);
    }
    // Large groups go first, while the table is empty.
    std::sort(groups.begin(), groups.end(), [](auto& a, auto& b) { return a.size() > b.size(); });
    for (const Group& group : groups) {
      if (group.empty()) break;
      uint16_t& seed = seeds_[scale(hash_of(group[0].key), group_count_)];
      while (!place(group, seed)) {
        if (++seed == 0) return false;
      }
    }
    return true;
  }

  // Places all of the group, or none.
  bool place(const Group& group, uint16_t seed) {
    const auto slot = [&](size_t index) -> Entry& {
      return slots_[slot_of(hash_of(group[index].key), seed)];
    };
    for (size_t index = 0; index < group.size(); ++index) {
      if (slot(index).key != kMissing) {
        while (index > 0) slot(--index) = Entry{};
        return false;
      }
      slot(index) = group[index];
    }
    return true;
  }

  Table<Entry> slots_;
  std::vector<uint16_t> seeds_;
  uint64_t slot_count_ = 0;
  uint64_t group_count_ = 0;
  uint64_t salt_ = 0;
};

inline const StaticMap::Entry StaticMap::kFree = {};

}  // namespace keras_bpe
