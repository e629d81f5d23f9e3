// The kernel as a Python module. It trusts the tables that the package hands it, and no text.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "gil.h"
#include "pairs.h"
#include "python_values.h"
#include "shared_encoder.h"
#include "token_finder.h"

namespace keras_bpe {
namespace {

using Edges = std::vector<uint32_t>;

// Takes the documents in batches, so that they need not all be in memory.
void count_pieces(const Pretokenizer& pretokenizer, const py::iterable& batches,
                  const Array<uint8_t>& allowed, py::dict counts) {
  const Allowed flags = to_vector(allowed);
  Pretokenizer::Scratch scratch;
  StringMap counted;
  for (const py::handle batch : batches) {
    const py::tuple texts(py::reinterpret_borrow<py::object>(batch));
    const std::vector<Document> documents = to_documents(texts);
    const WithoutGil unlocked;
    for (const Chunk chunk : chunks_of(documents)) {
      pretokenizer.run(chunk, flags, scratch, [&](Pieces pieces, int32_t) {
        for (size_t index = 0; index < pieces.count; ++index) ++counted[pieces[index]];
      });
    }
  }
  counted.for_each(
      [&](std::string_view piece, int64_t count) { counts[py::bytes(piece)] = count; });
}

void bind_steps(py::module_& module) {
  py::classh<Step>(module, "Step");
  py::classh<Prefix, Step>(module, "Prefix")
      .def(py::init<std::string, std::vector<std::string>, bool>());
  py::classh<Replace, Step>(module, "Replace").def(py::init<std::string, std::string>());
  py::classh<Normalize, Step>(module, "Normalize")
      .def(py::init([](const Edges& unsure, py::function function) {
        return Normalize(CharSet(unsure), [function](std::string_view text) {
          return call_with_bytes(function, text);
        });
      }));
  py::classh<AddedToken>(module, "AddedToken").def(py::init<int32_t, bool, bool, bool>());
  py::classh<TokenFinder, Step>(module, "TokenFinder")
      .def(py::init([](const Array<int64_t>& edges, const Array<int32_t>& token_of_state,
                       std::vector<AddedToken> tokens, const Edges& spaces, const Edges& words) {
        return std::make_unique<TokenFinder>(to_vector(edges), to_vector(token_of_state),
                                             std::move(tokens), CharSet(spaces), CharSet(words));
      }));
}

void bind_pretokenizer(py::module_& module) {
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
      .finalize();
  py::classh<Instruction>(module, "Instruction").def(py::init<Operation, int, int, int, int>());
  py::classh<SymbolSet>(module, "SymbolSet").def(py::init<std::array<bool, 256>>());
  py::classh<Pretokenizer>(module, "Pretokenizer")
      .def(py::init([](std::vector<std::shared_ptr<Step>> steps, const Array<uint8_t>& symbols,
                       std::vector<SymbolSet> sets, std::vector<Instruction> program, int result) {
        return Pretokenizer(std::move(steps), Splitter(to_vector(symbols), std::move(sets),
                                                       std::move(program), result));
      }))
      .def("count", count_pieces);
}

void bind_encoder(py::module_& module) {
  py::classh<Alphabet>(module, "Alphabet")
      .def(py::init([](bool byte_level, std::array<int32_t, 256> byte_ids,
                       const Array<int32_t>& character_ids, int32_t unknown_id, bool fuse_unknown) {
        return Alphabet{byte_level, byte_ids, to_vector(character_ids), unknown_id, fuse_unknown};
      }));
  py::classh<Merges>(module, "Merges")
      .def(py::init([](const Array<int32_t>& left, const Array<int32_t>& right,
                       const Array<int32_t>& result, const Array<int32_t>& rank) {
        return Merges(to_vector(left), to_vector(right), to_vector(result), to_vector(rank));
      }));
  py::classh<StringMap>(module, "Tokens")
      .def(py::init(
          [](std::string_view data, const Array<int64_t>& offsets, const Array<int32_t>& ids) {
            Buffer<char> bytes;
            bytes.append(data.data(), data.size());
            StringMap map;
            for (const int32_t id : to_vector(ids)) {
              const size_t length = offsets.at(id + 1) - offsets.at(id);
              map[{bytes.data() + offsets.at(id), length}] = id;
            }
            return map;
          }));
  py::classh<Frame>(module, "Frame")
      .def(py::init<std::vector<int32_t>, std::vector<int32_t>, size_t, bool>());
  py::classh<SharedEncoder>(module, "Encoder")
      .def(py::init([](std::shared_ptr<const Pretokenizer> pretokenizer, const Alphabet& alphabet,
                       std::unique_ptr<Merges> merges, const StringMap& seeds,
                       std::unique_ptr<StringMap> whole_pieces, const Array<uint8_t>& joinable,
                       const std::string& space_mark) {
        PieceEncoder pieces(alphabet, std::move(*merges), seeds, std::move(*whole_pieces),
                            to_vector(joinable), space_mark);
        return std::make_unique<SharedEncoder>(Encoder(pretokenizer, std::move(pieces)));
      }))
      .def("encode", &SharedEncoder::encode);
}

void bind_pairs(py::module_& module) {
  py::classh<Pairs>(module, "Pairs")
      .def(py::init([](const std::pair<Array<int32_t>, Array<int64_t>>& pieces,
                       const Array<int64_t>& weights, int32_t first_new_id) {
             const auto& [ids, offsets] = pieces;
             return Pairs(ids.data(), offsets.data(), weights.data(), weights.size(), first_new_id);
           }),
           py::arg("pieces"), py::arg("weights"), py::arg("first_new_id"))
      .def_property_readonly("token_count", &Pairs::token_count)
      .def("best", &Pairs::best, py::arg("allowed"), py::arg("min_count") = 1)
      .def("merge", &Pairs::merge);
}

}  // namespace
}  // namespace keras_bpe

PYBIND11_MODULE(_kernel, module) {
  keras_bpe::bind_steps(module);
  keras_bpe::bind_pretokenizer(module);
  keras_bpe::bind_encoder(module);
  keras_bpe::bind_pairs(module);
}
