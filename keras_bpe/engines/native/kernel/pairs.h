// The pairs of neighbouring tokens in weighted pieces. It answers as training/pairs.py does.
//
// A pair's count only ever falls, so the heap holds upper bounds, and a pair is counted anew when
// it reaches the top. A merge therefore updates no other pair, and no table of counts is needed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace keras_bpe {

class Pairs {
 public:
  using Pair = std::pair<int32_t, int32_t>;

  // Piece `i` is the ids from `row_splits[i]` up to `row_splits[i + 1]`, and occurs `weights[i]`
  // times.
  Pairs(const int32_t* ids, const int64_t* row_splits, const int64_t* weights, size_t piece_count,
        int32_t first_new_id)
      : tokens_(first_new_id), first_new_id_(first_new_id), group_sizes_(first_new_id) {
    std::unordered_map<int64_t, uint32_t> weight_numbers;
    cells_.reserve(row_splits[piece_count] + piece_count + 1);
    cells_.push_back({kNothing, 0});
    for (size_t piece = 0; piece < piece_count; ++piece) {
      const auto [known, is_new] = weight_numbers.try_emplace(weights[piece], weights_.size());
      if (is_new) weights_.push_back(weights[piece]);
      for (int64_t at = row_splits[piece]; at < row_splits[piece + 1]; ++at) {
        cells_.push_back({ids[at], known->second});
      }
      cells_.push_back({kNothing, 0});
      token_count_ += weights[piece] * (row_splits[piece + 1] - row_splits[piece]);
    }
    std::vector<Places> places_of(first_new_id);
    for (uint32_t at = 1; at < cells_.size(); ++at) {
      if (id_at(at) != kNothing && id_at(at + 1) != kNothing) places_of[id_at(at)].push_back(at);
    }
    for (int32_t id = 0; id < first_new_id; ++id) {
      add_pairs(id, {}, std::exchange(places_of[id], {}));
    }
  }

  int64_t token_count() const { return token_count_; }

  // The most frequent allowed pair, and of several the one with the lowest ids.
  std::optional<Pair> best(const std::function<bool(int32_t, int32_t)>& allowed, int64_t least) {
    while (!heap_.empty() && heap_.top().count >= least) {
      const auto [bound, pair] = heap_.top();
      const int64_t count = recount(pair);
      if (count == bound && allowed(pair.first, pair.second)) return pair;
      heap_.pop();
      if (0 < count && count < bound) heap_.push({count, pair});
    }
    return std::nullopt;
  }

  // Joins each occurrence of the pair, from left to right, into the next new id.
  void merge(int32_t left, int32_t right) {
    const auto id = static_cast<int32_t>(tokens_.size());
    const uint32_t width = tokens_.at(left).width + tokens_.at(right).width;
    Places joined;
    if (Occurrences* found = find({left, right})) {
      const uint32_t* places = &tokens_[owner(found->pair)].places[found->begin];
      for (uint32_t index = 0; index < found->count; ++index) {
        const uint32_t at = places[index];
        if (!holds(at, found->pair)) continue;
        cells_[at + tokens_[left].width].id = kNothing;
        cells_[at].id = cells_[at + width - 1].id = id;
        token_count_ -= weight_at(at);
        joined.push_back(at);
      }
      found->count = 0;
    }
    tokens_.push_back({width, {}, {}});
    group_sizes_.push_back(0);

    Places as_right, as_left;
    for (const uint32_t at : joined) {
      const int32_t before = id_at(at - 1);
      if (before != kNothing && before != id) as_right.push_back(at - tokens_[before].width);
      if (id_at(at + width) != kNothing) as_left.push_back(at);
    }
    add_pairs(id, as_right, as_left);
  }

 private:
  static constexpr int32_t kNothing = -1;
  using Places = std::vector<uint32_t>;

  // All pieces lie in one row of cells, with an empty cell between them. A token covers the cells
  // of its parts, and its id stands in the first and the last, where its neighbours see it.
  struct Cell {
    int32_t id;
    uint32_t weight_number;
  };

  // A stretch of the owner's places, ascending. Some may have merged otherwise since.
  struct Occurrences {
    Pair pair;
    uint32_t begin;
    uint32_t count;
  };

  // All places of a pair arise at once, with its newer token, which therefore keeps them.
  struct Token {
    uint32_t width = 1;
    std::vector<Occurrences> pairs;  // In order.
    Places places;
  };

  struct Candidate {
    int64_t count;
    Pair pair;
    bool operator<(const Candidate& other) const {
      return std::tie(count, other.pair) < std::tie(other.count, pair);
    }
  };

  int32_t id_at(uint32_t at) const { return cells_[at].id; }
  int64_t weight_at(uint32_t at) const { return weights_[cells_[at].weight_number]; }

  bool holds(uint32_t at, Pair pair) const {
    return id_at(at) == pair.first && id_at(at + tokens_[pair.first].width) == pair.second;
  }

  int32_t owner(Pair pair) const {
    return pair.second < first_new_id_ ? pair.first : std::max(pair.first, pair.second);
  }

  Occurrences* find(Pair pair) {
    auto& pairs = tokens_[owner(pair)].pairs;
    const auto found = std::partition_point(pairs.begin(), pairs.end(),
                                            [&](const auto& other) { return other.pair < pair; });
    return found != pairs.end() && found->pair == pair ? &*found : nullptr;
  }

  // Also drops the places that are out of date.
  int64_t recount(Pair pair) {
    Occurrences& found = *find(pair);
    uint32_t* places = &tokens_[owner(pair)].places[found.begin];
    int64_t count = 0;
    uint32_t kept = 0;
    for (uint32_t index = 0; index < found.count; ++index) {
      const uint32_t at = places[kept] = places[index];
      const bool is_there = holds(at, pair);
      count += is_there ? weight_at(at) : 0;
      kept += is_there;
    }
    found.count = kept;
    return count;
  }

  // Takes the places of the pairs that have the token on their right, and on their left.
  void add_pairs(int32_t id, const Places& as_right, const Places& as_left) {
    Token& token = tokens_[id];
    token.places.reserve(as_right.size() + as_left.size());
    group(token, as_right, 0, [&](int32_t other) { return Pair{other, id}; });
    group(token, as_left, token.width, [&](int32_t other) { return Pair{id, other}; });
    token.pairs.shrink_to_fit();
    for (const Occurrences& added : token.pairs) heap_.push({recount(added.pair), added.pair});
  }

  // A counting sort of the places by the other token of their pair, `distance` cells on.
  template <class PairWith>
  void group(Token& token, const Places& places, uint32_t distance, PairWith pair_with) {
    std::vector<int32_t> others;
    for (const uint32_t at : places) {
      if (group_sizes_[id_at(at + distance)]++ == 0) others.push_back(id_at(at + distance));
    }
    std::sort(others.begin(), others.end());
    uint32_t end = token.places.size();
    for (const int32_t other : others) {
      token.pairs.push_back({pair_with(other), end, group_sizes_[other]});
      end += std::exchange(group_sizes_[other], end);
    }
    token.places.resize(end);
    for (const uint32_t at : places) token.places[group_sizes_[id_at(at + distance)]++] = at;
    for (const int32_t other : others) group_sizes_[other] = 0;
  }

  std::vector<Cell> cells_;
  std::vector<int64_t> weights_;  // The distinct ones, which are few.
  std::vector<Token> tokens_;
  int32_t first_new_id_;
  std::vector<uint32_t> group_sizes_;  // Zeros, but within `group`.
  std::priority_queue<Candidate> heap_;
  int64_t token_count_ = 0;
};

}  // namespace keras_bpe
