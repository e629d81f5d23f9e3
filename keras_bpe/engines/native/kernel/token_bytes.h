// The bytes of each token: a Ragged of spec/ragged.py, with a row for each id.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "buffer.h"

namespace keras_bpe {

class TokenBytes {
 public:
  TokenBytes(std::string_view data, std::vector<uint32_t> row_splits)
      : data_(data), row_splits_(std::move(row_splits)) {
    data_.resize(data.size() + Buffer<char>::kSlack);
  }

  // The bytes have slack after them, as in a Buffer.
  std::string_view operator[](size_t id) const {
    return {&data_[row_splits_[id]], row_splits_[id + 1] - row_splits_[id]};
  }

 private:
  std::string data_;
  std::vector<uint32_t> row_splits_;
};

}  // namespace keras_bpe
