// The kernel as two TensorFlow ops. Their names and signatures are stored in users' graphs.
//
// Each carries its tokenizer's stored description. Making the op has the package compile that,
// which takes the GIL. Running it does not.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler.h"
#include "decoder.h"
#include "shared_encoder.h"
#include "tensorflow.h"

namespace keras_bpe {

template <class Result>
Result compiled(const char* part, const tf::Attributes& attributes) {
  return Compiler::compile<Result>(part, attributes.text("tokenizer"));
}

class EncodeOp {
 public:
  static constexpr const char* kName = "KerasBpeEncode";
  static constexpr const char* kAttributes[] = {
      "tokenizer: string",           "spans: bool",
      "in_characters: bool = false", "needed: int = 0",
      "loses_left: bool = false",    "checks_markers: bool = false"};
  static constexpr const char* kInputs[] = {"texts: string", "allowed: bool"};
  static constexpr const char* kOutputs[] = {"row_splits: int32", "ids: int32", "starts: int32",
                                             "ends: int32"};

  explicit EncodeOp(const tf::Attributes& attributes) {
    if (attributes.flag("spans")) {
      spans_ = attributes.flag("in_characters") ? SpanUnit::kCharacters : SpanUnit::kBytes;
    } else {
      need_ = {static_cast<size_t>(std::max(0, attributes.integer("needed"))),
               attributes.flag("loses_left"), attributes.flag("checks_markers")};
    }
    std::tie(encoder_, added_tokens_, threads_) =
        compiled<std::tuple<std::shared_ptr<SharedEncoder>, size_t, size_t>>("encoder", attributes);
  }

  void operator()(const tf::Call& call) const {
    const auto texts = call.input<tf::String>(0);
    const auto allowed = call.input<bool>(1);
    if (allowed.size() != added_tokens_) {
      throw std::invalid_argument("`allowed` must have one value for each added token.");
    }
    std::vector<Document> documents;
    documents.reserve(texts.size());
    for (size_t row = 0; row < texts.size(); ++row) {
      const std::string_view text = tf::view_of(texts[row]);
      documents.emplace_back(text.data(), text.size(), Document::kBytes, row);
    }
    Interruption never([] { return false; });
    encoder_->encode({documents, allowed.data(), spans_, never, need_}, threads_,
                     [&](const Rows& rows) { write(rows, call); });
  }

 private:
  void write(const Rows& rows, const tf::Call& call) const {
    if (rows.token_count() > INT32_MAX) {
      throw std::length_error("A batch gives over 2**31 ids. Use smaller batches.");
    }
    const size_t span_count = spans_ ? rows.token_count() : 0;
    rows.write_splits(call.output<int32_t>(0, rows.size() + 1).data());
    rows.write(&Tokens::ids, call.output<int32_t>(1, rows.token_count()).data());
    const auto starts = call.output<int32_t>(2, span_count);
    const auto ends = call.output<int32_t>(3, span_count);
    if (spans_) rows.write(&Tokens::starts, starts.data()), rows.write(&Tokens::ends, ends.data());
  }

  std::shared_ptr<SharedEncoder> encoder_;
  size_t added_tokens_;
  size_t threads_;
  std::optional<SpanUnit> spans_;
  Need need_;
};

// As `Decoder::decode`, for each row's ids that are `wanted`.
class DecodeOp {
 public:
  static constexpr const char* kName = "KerasBpeDecode";
  static constexpr const char* kAttributes[] = {"tokenizer: string", "skips_special: bool",
                                                "replaces: bool"};
  static constexpr const char* kInputs[] = {"ids: int64", "row_splits: int64", "wanted: bool"};
  static constexpr const char* kOutputs[] = {"texts: string"};

  explicit DecodeOp(const tf::Attributes& attributes)
      : decoder_(compiled<std::shared_ptr<Decoder>>("decoder", attributes)),
        skips_special_(attributes.flag("skips_special")),
        replaces_(attributes.flag("replaces")) {}

  void operator()(const tf::Call& call) const {
    const auto ids = call.input<int64_t>(0), splits = call.input<int64_t>(1);
    const auto wanted = call.input<bool>(2);
    if (wanted.size() != ids.size() || !are_row_splits(splits, ids.size())) {
      throw std::invalid_argument("The row splits or the mask do not fit the ids.");
    }
    const auto texts = call.output<tf::String>(0, splits.size() - 1);
    Buffer<int64_t> row_ids;
    Buffer<char> text;
    for (size_t row = 0; row < texts.size(); ++row) {
      int64_t* end = row_ids.reuse(splits[row + 1] - splits[row]);
      for (int64_t at = splits[row]; at < splits[row + 1]; ++at) *end = ids[at], end += wanted[at];
      decoder_->decode(row_ids.data(), end - row_ids.data(), skips_special_, replaces_, text);
      tf::api->copy_string(&texts[row], text.data(), text.size());
    }
  }

 private:
  static bool are_row_splits(const tf::Values<const int64_t>& splits, int64_t total) {
    const int64_t* const end = splits.data() + splits.size();
    return splits.size() > 0 && splits[0] == 0 && end[-1] == total &&
           std::is_sorted(splits.data(), end);
  }

  std::shared_ptr<const Decoder> decoder_;
  bool skips_special_;
  bool replaces_;
};

// TensorFlow would abort on a second registration, so only the first call does anything.
inline void register_ops(const std::string& library_path, py::object compiler) {
  if (tf::api) return;
  tf::api = new tf::Api(library_path);
  Compiler::open(std::move(compiler));
  tf::register_op<EncodeOp>();
  tf::register_op<DecodeOp>();
}

}  // namespace keras_bpe
