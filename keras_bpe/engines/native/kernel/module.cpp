// The kernel as a Python module. It trusts the tables that the package hands it, and no text.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "by_rule.h"
#include "by_table.h"
#include "ops.h"
#include "pairs.h"
#include "python_calls.h"
#include "rewrites.h"
#include "single_calls.h"
#include "token_finder.h"
#include "unicode_form.h"
#include "vocabulary.h"

namespace keras_bpe {
namespace {

void bind_stages(py::module_& module) {
  py::classh<CharSet>(module, "CharSet").def(py::init<std::vector<uint32_t>>());
  py::classh<Stage>(module, "Stage");
  py::classh<Prefix, Stage>(module, "Prefix")
      .def(py::init<std::string, std::vector<std::string>, bool>());
  py::classh<Replace, Stage>(module, "Replace").def(py::init<std::string, std::string>());
  py::classh<RewriteTable>(module, "RewriteTable")
      .def(py::init([](const Array<int64_t>& edges, const Array<int32_t>& content_of_state,
                       std::vector<std::string> contents, const Array<uint8_t>& roles) {
        return RewriteTable(to_vector(edges), to_vector(content_of_state), std::move(contents),
                            to_vector(roles));
      }));
  py::classh<ByTable, Stage>(module, "ByTable").def(py::init<RewriteTable>());
  py::classh<ByTableInGraphemes, Stage>(module, "ByTableInGraphemes")
      .def(py::init<RewriteTable, Splitter, uint32_t>());
  py::classh<ByRule, Stage>(module, "ByRule").def(py::init<Splitter, std::string, bool>());
  py::classh<UnicodeForm, Stage>(module, "UnicodeForm")
      .def(py::init([](const CharSet& changing, const CharSet& attaching,
                       const Array<uint8_t>& combining_classes,
                       const CharacterMap::Entries& decompositions,
                       const UnicodeForm::Compositions& compositions) {
        return std::make_unique<UnicodeForm>(changing, attaching, to_vector(combining_classes),
                                             decompositions, compositions);
      }));
  py::classh<AddedToken>(module, "AddedToken").def(py::init<int32_t, bool, bool, bool>());
  py::classh<TokenFinder, Stage>(module, "TokenFinder")
      .def(py::init([](const Array<int64_t>& edges, const Array<int32_t>& token_of_state,
                       std::vector<AddedToken> tokens, const CharSet& whitespace,
                       const CharSet& word_characters) {
        return std::make_unique<TokenFinder>(to_vector(edges), to_vector(token_of_state),
                                             std::move(tokens), whitespace, word_characters);
      }));
  py::classh<Pretokenizer>(module, "Pretokenizer")
      .def(py::init<std::vector<std::shared_ptr<Stage>>, Splitter>())
      .def("count", count_pieces);
}

void bind_splitter(py::module_& module) {
  py::native_enum<Operation>(module, "Operation", "enum.Enum")
      .value("AND", Operation::kAnd)
      .value("AND_NOT", Operation::kAndNot)
      .value("OR", Operation::kOr)
      .value("XOR", Operation::kXor)
      .value("NOT", Operation::kNot)
      .value("PREVIOUS", Operation::kPrevious)
      .value("NEXT", Operation::kNext)
      .value("SPREAD", Operation::kSpread)
      .value("PARITY", Operation::kParity)
      .value("MATCH", Operation::kMatch)
      .value("INSIDE", Operation::kInside)
      .finalize();
  py::classh<Instruction>(module, "Instruction").def(py::init<Operation, int, int, int, int>());
  py::classh<Automaton>(module, "Automaton")
      .def(py::init([](std::array<uint8_t, 256> letters, const Array<uint16_t>& backward,
                       const Array<uint16_t>& forward, const Array<bool>& starts,
                       const Array<bool>& inside) {
        std::vector<uint8_t> flags(starts.size());
        for (size_t state = 0; state < flags.size(); ++state) {
          flags[state] =
              starts.data()[state] * Automaton::kStarts | inside.data()[state] * Automaton::kInside;
        }
        return Automaton{letters, to_vector(backward), to_vector(forward), std::move(flags)};
      }));
  py::classh<Neighbours>(module, "Neighbours")
      .def(py::init([](const Array<uint32_t>& pairs, const Array<uint32_t>& beside, uint32_t bits) {
        return Neighbours(to_vector(pairs), to_vector(beside), bits);
      }));
  py::classh<Splitter>(module, "Splitter")
      .def(py::init([](const Array<uint8_t>& symbols, std::optional<Neighbours> neighbours,
                       std::vector<SymbolSets::Members> sets, std::vector<Automaton> automata,
                       std::vector<Instruction> instructions, int starts,
                       std::optional<int> removed) {
        return Splitter({to_vector(symbols), std::move(neighbours)}, std::move(sets),
                        std::move(automata), std::move(instructions), starts, removed);
      }));
}

void bind_piece_encoder(py::module_& module) {
  py::classh<Alphabet>(module, "Alphabet")
      .def(py::init([](bool byte_level, std::array<int32_t, 256> byte_ids,
                       const Array<int32_t>& character_ids, int32_t unknown_id, bool fuse_unknown,
                       const Array<uint16_t>& symbol_counts, bool knows_all_bytes,
                       const Array<int32_t>& placed_ids) {
        return Alphabet{byte_level,
                        byte_ids,
                        to_vector(character_ids),
                        unknown_id,
                        fuse_unknown,
                        to_vector(symbol_counts),
                        knows_all_bytes,
                        to_vector(placed_ids)};
      }));
  py::classh<Merges>(module, "Merges")
      .def(py::init([](const Array<int32_t>& left, const Array<int32_t>& right,
                       const Array<int32_t>& result, const Array<int32_t>& rank,
                       const Array<uint16_t>& sizes) {
        return Merges(to_vector(left), to_vector(right), to_vector(result), to_vector(rank),
                      to_vector(sizes));
      }));
  py::classh<TokenBytes>(module, "TokenBytes")
      .def(py::init([](const Array<uint8_t>& data, const Array<uint32_t>& row_splits) {
        const std::string_view bytes(reinterpret_cast<const char*>(data.data()), data.size());
        return TokenBytes(bytes, to_vector(row_splits));
      }));
  py::classh<PieceEncoder>(module, "PieceEncoder")
      .def(py::init([](const Alphabet& alphabet, std::unique_ptr<Merges> merges,
                       const TokenBytes& tokens, const Array<int32_t>& seeds,
                       const Array<int32_t>& whole_pieces, const Array<uint8_t>& joinable,
                       const std::string& space_mark) {
        return std::make_unique<PieceEncoder>(alphabet, std::move(*merges), tokens,
                                              to_vector(seeds), to_vector(whole_pieces),
                                              to_vector(joinable), space_mark);
      }));
}

void bind_encoder(py::module_& module) {
  py::native_enum<SpanUnit>(module, "SpanUnit", "enum.Enum")
      .value("bytes", SpanUnit::kBytes)
      .value("characters", SpanUnit::kCharacters)
      .finalize();
  py::native_enum<Trim>(module, "Trim", "enum.Enum")
      .value("no", Trim::kNo)
      .value("yes", Trim::kYes)
      .value("keep_prefix", Trim::kKeepPrefix)
      .finalize();
  py::classh<Seams>(module, "Seams").def(py::init<CharSet, CharSet, size_t>());
  py::classh<SharedEncoder>(module, "Encoder")
      .def(py::init([](std::shared_ptr<const Pretokenizer> pretokenizer,
                       std::unique_ptr<PieceEncoder> pieces, const Seams& seams,
                       std::vector<std::string> markers, Trim trim, const CharSet& whitespace) {
        return std::make_unique<SharedEncoder>(
            Encoder(pretokenizer, std::move(*pieces), seams, std::move(markers), trim, whitespace));
      }))
      .def("encode", encode)
      .def("single_calls", SingleCalls::make)
      .def("encode_by_piece", encode_by_piece);
}

void bind_decoder(py::module_& module) {
  py::classh<Decoder>(module, "Decoder")
      .def(py::init([](const TokenBytes& first, const TokenBytes& later, const Array<bool>& known,
                       const Array<bool>& special, const Array<bool>& fallback_byte,
                       bool strips_all_leading, const std::string& trailing) {
        std::vector<uint8_t> flags(known.size());
        for (size_t id = 0; id < flags.size(); ++id) {
          flags[id] = known.data()[id] * Decoder::kKnown | special.data()[id] * Decoder::kSpecial |
                      fallback_byte.data()[id] * Decoder::kFallbackByte;
        }
        return Decoder(first, later, std::move(flags), strips_all_leading, trailing);
      }))
      .def("decode",
           [](const Decoder& decoder, const py::list& list, bool skips_special, bool replaces) {
             const std::vector<int64_t> ids = to_ids(list);
             return decode(decoder, ids.data(), ids.size(), skips_special, replaces);
           })
      .def("decode",
           [](const Decoder& decoder, const py::array& ids, bool skips_special, bool replaces) {
             const auto of = [&](const auto& typed) {
               return decode(decoder, typed.data(), typed.size(), skips_special, replaces);
             };
             return py::isinstance<Array<int32_t>>(ids) ? of(Array<int32_t>(ids))
                                                        : of(Array<int64_t>(ids));
           });
}

void bind_pairs(py::module_& module) {
  py::classh<Pairs>(module, "Pairs")
      .def(py::init([](const std::pair<Array<int32_t>, Array<int64_t>>& pieces,
                       const Array<int64_t>& weights, int32_t first_new_id) {
             const auto& [ids, row_splits] = pieces;
             return Pairs(ids.data(), row_splits.data(), weights.data(), weights.size(),
                          first_new_id);
           }),
           py::arg("pieces"), py::arg("weights"), py::arg("first_new_id"))
      .def_property_readonly("token_count", &Pairs::token_count)
      .def("best", &Pairs::best, py::arg("allowed"), py::arg("min_count") = 1)
      .def("merge", &Pairs::merge);
}

}  // namespace
}  // namespace keras_bpe

PYBIND11_MODULE(_kernel, module) {
  keras_bpe::bind_splitter(module);
  keras_bpe::bind_stages(module);
  keras_bpe::bind_piece_encoder(module);
  keras_bpe::bind_encoder(module);
  keras_bpe::bind_decoder(module);
  keras_bpe::bind_pairs(module);
  module.def("ids_of_pairs", keras_bpe::ids_of_pairs);
  module.def("live_merges", keras_bpe::live_merges);
  module.def("register_ops", keras_bpe::register_ops);
}
