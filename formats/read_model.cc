#include "formats/read_model.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/decoder.h"
#include "formats/onnx/import.h"
#include "formats/open_import.h"
#include "formats/tflite/import.h"
#include "graph/edit/budget.h"
#include "graph/edit/cache.h"
#include "graph/edit/cut.h"
#include "graph/edit/open_axes.h"
#include "graph/edit/symbols.h"
#include "graph/passes/passes.h"
#include "support/error.h"
#include "support/file.h"

namespace octavo {
namespace {

// What a file that is not a model appears to be instead.
std::string DescribeForeignFile(std::span<const std::byte> bytes) {
  constexpr std::pair<std::string_view, const char*> kSignatures[] = {
      {"\x93NUMPY", "a NumPy array"},
      {"PK\x03\x04", "a zip archive, such as an .npz, .keras or PyTorch file"},
      {"\x89HDF", "a Keras HDF5 file, which TensorFlow can convert to .tflite"},
      {"\x1F\x8B", "compressed with gzip"},
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
      {"<", "a web page or other markup"},
  };
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.empty()) return "it is empty";
  for (const auto& [signature, description] : kSignatures) {
    if (text.starts_with(signature)) return std::string("it seems to be ") + description;
  }
  return "it starts as none of them does";
}

// The runtime reads a model in place, but most commands go on to unpack it.
OwnedModel Load(AlignedBuffer bytes) {
  const OwnedModel model(std::move(bytes));
  Budget(model.bytes().size()).Charge(*model);
  return model;
}

// Import tries several extents, so each answer is kept.
decltype(Cut::part_before) PartsBefore(const ModelFile& file) {
  auto parts = std::make_shared<std::map<std::string, std::optional<Graph>>>();
  return [&file, parts](const std::string& tensor) -> const Graph* {
    const auto [entry, added] = parts->try_emplace(tensor);
    try {
      if (added) entry->second = ReadGraph(file, {.cut = {.outputs = {tensor}}, .context = 0});
    } catch (const Error& error) {  // Such a part is often why the model is being cut.
      if (error.kind() == ErrorKind::kSystem) throw;
    }
    return entry->second ? &*entry->second : nullptr;
  };
}

Graph FromOctavo(AlignedBuffer bytes, const ImportOptions& options) {
  Graph graph = ToGraph(*Load(std::move(bytes)));
  if (options.context > 0) ShortenContext(graph, *options.context);
  if (!options.cut.empty()) CutGraph(graph, options.cut);
  if (options.changes_model()) ApplyShapeOptions(graph, options);
  if (!options.fixed_inputs.empty()) {
    passes::TakeKnownBranches(graph);
    passes::RemoveDeadNodes(graph);
  }
  return graph;
}

// In these two, an importer frees the file as soon as it can, and each further try reads it again.

Graph FromTflite(AlignedBuffer bytes, const ModelFile& file, const ImportOptions& options) {
  if (options.context > 0)
    throw Error("--context {}: only an .onnx model can get a cache", *options.context);
  std::optional unread = std::move(bytes);
  const auto translate = [&](const ImportOptions& own) {
    Graph graph = ImportTflite(unread ? *std::exchange(unread, {}) : file.Read(), own);
    DropIdleInputs(graph, own.cut);
    return graph;
  };
  return ImportOpen(translate, options, /*has_extents=*/true);
}

Graph FromOnnx(AlignedBuffer bytes, const ModelFile& file, const ImportOptions& options) {
  const auto parse = [&](AlignedBuffer contents) {
    return onnx::ReadDocument(std::move(contents), {file.folder, options.on_external_file},
                              options.cut);
  };
  std::optional unread = parse(std::move(bytes));
  if (std::optional<Graph> decoder = onnx::ImportDecoder(unread, options))
    return std::move(*decoder);
  const auto translate = [&](ImportOptions own) {
    own.floored.takes_more = true;
    while (true) {
      Graph graph = ImportOnnx(unread ? *std::exchange(unread, {}) : parse(file.Read()), own);
      if (const std::optional<FlooredQuotients> fewer = SettleQuotients(graph)) {
        own.floored = *fewer;
        continue;
      }
      DropIdleInputs(graph, own.cut);
      return graph;
    }
  };
  return ImportOpen(translate, options, /*has_extents=*/false);
}

Graph ImportFile(AlignedBuffer bytes, const ModelFile& file, ImportOptions options) {
  if (options.context.value_or(0) < 0)
    throw Error("--context is {}, expected a number of tokens, or 0", *options.context);
  const bool tflite = IsTfliteFile(bytes.span());
  if (!tflite && IsOctavoFile(bytes.span())) return FromOctavo(std::move(bytes), options);
  if (!tflite && !IsOnnxFile(bytes.span()))
    throw Error("not an .octavo, .tflite or .onnx model: {}", DescribeForeignFile(bytes.span()));
  options.cut.part_before = PartsBefore(file);
  return (tflite ? FromTflite : FromOnnx)(std::move(bytes), file, options);
}

}  // namespace

AlignedBuffer ModelFile::Read() const {
  return contents ? AlignedBuffer(*contents) : ReadFile(name);
}

Graph ReadGraph(const ModelFile& file, const ImportOptions& options) {
  AlignedBuffer bytes = file.Read();
  return WithContext(file.name, [&] { return ImportFile(std::move(bytes), file, options); });
}

OwnedModel ReadModel(const ModelFile& file, const ImportOptions& options) {
  AlignedBuffer bytes = file.Read();
  return WithContext(file.name, [&] {
    const bool foreign = !IsOctavoFile(bytes.span());
    if (!options.changes_model() && !foreign) return Load(std::move(bytes));
    Graph graph = ImportFile(std::move(bytes), file, options);
    return foreign ? CompileSimplified(std::move(graph)) : Compile(graph);
  });
}

OwnedModel CompileSimplified(Graph graph) {
  Simplify(graph);
  passes::RecognizeAttention(graph);
  passes::DropLargeKeyBiases(graph);
  MakeNamesUnique(graph);
  return Compile(graph);
}

void RequireSignature(const std::string& name, const std::string& signature,
                      std::initializer_list<const Model*> models) {
  const auto has = [&](const Model* model) {
    return FindMetadata(*model, kSignatureKey).starts_with(signature + '\0');
  };
  if (!signature.empty() && std::ranges::none_of(models, has))
    throw Error("{}: it has no signature '{}'", name, signature);
}

}  // namespace octavo
