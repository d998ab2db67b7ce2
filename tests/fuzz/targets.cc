#include <stb/stb_image_write.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "data/dataset.h"
#include "data/label_list.h"
#include "data/labels.h"
#include "data/npy.h"
#include "data/npz.h"
#include "formats/onnx/export.h"
#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "graph/ir/summary.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/fuzz/fields.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/graphs.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::fuzz {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using Files = std::vector<std::string>;

AlignedBuffer ToBuffer(const std::string& file) {
  return AlignedBuffer(std::as_bytes(std::span(file)));
}
std::string ToFile(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Whatever a file names, it is looked for here.
const std::filesystem::path& Folder() {
  static const testing::TemporaryFolder kFolder;
  return kFolder.path();
}

template <bool (*kRun)(const std::string&)>
bool Survives(const std::string& file) {
  try {
    return kRun(file);
  } catch (const Error&) {
    return false;
  }
}

void AddFiles(const std::filesystem::path& folder, const char* extension, Files& files) {
  std::vector<std::filesystem::path> paths;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (entry.path().extension() == extension && entry.file_size() <= kMaxFileBytes)
      paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  for (const std::filesystem::path& path : paths) files.push_back(ToFile(ReadFile(path).span()));
}

std::string MutateBytes(const std::string& file, const std::string& donor, Random& random) {
  std::string changed = file;
  const size_t at = random.Below(file.size() + 1);
  switch (random.Below(5)) {
    case 0: return changed.erase(at, random.OneIn(4) ? file.size() : random.Below(8));
    case 1: return changed.insert(at, donor.substr(random.Below(donor.size() + 1)).substr(0, 24));
    case 2: {  // Numbers in text.
      const size_t first = std::min(file.find_first_of("0123456789", at), file.size());
      return changed.replace(
          first, file.find_first_not_of("0123456789", first) - first,
          random.OneIn(4) ? fmt::format("{}", random.Real(1)) : std::to_string(random.Integer(2)));
    }
    default:
      random.Scribble(std::span(changed).subspan(at).first(std::min<size_t>(8, file.size() - at)));
  }
  return changed;
}

// Models.

double Work(const Model& model) {
  double work = 0;
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    const double cells =
        node.op().family == &ops::kPoolFamily ? node.input(0).elements() / 16 + 1 : 4;
    work += static_cast<double>(Macs(node)) +
            (node.output_count() == 0 ? 0 : cells * node.output(0).elements());
  }
  return work + static_cast<double>(model.arena_bytes());
}

constexpr int kLargestExtent = 8;

// The elements of the largest tensor, at any extents that a run here may plan for.
double LargestWork(const Model& model) {
  OpenShapes shapes;
  ThrowIfFailed(OpenShapes::Load(model, shapes));
  std::vector<Interval> results(shapes.expressions().size());
  const auto range_of = [&](int index) {
    const AxisView axis = shapes.axis(index);
    return Interval{0, std::max({axis.extent, axis.bound, kLargestExtent})};
  };
  shapes.Evaluate(range_of, results.data());
  std::map<TensorId, double> elements;
  double largest = 0;
  for (const auto [id, axis, expression] : shapes.extents()) {
    const Shape shape = model.tensor(id).shape;
    double& count = elements.try_emplace(id, shape.elements()).first->second;
    count *= static_cast<double>(results[expression].max) / shape[axis];
    largest = std::max(largest, count);
  }
  return largest;
}

// Plain integers are mostly small, so that some indices are in range and some are not.
std::vector<Bytes> Inputs(const Model& model, Random& random) {
  std::vector<Bytes> inputs;
  for (const TensorId id : model.inputs()) {
    const TensorView tensor = model.tensor(id);
    Bytes& stored = inputs.emplace_back(tensor.bytes());
    RandomSamples(1).Read(random.Below(16), 0, tensor, stored);
    for (size_t i = 0; !tensor.is_quantized() && i < stored.size();
         i += ElementBits(tensor.type) / 8) {
      stored[i] = static_cast<std::byte>(random.Below(2));
    }
    if (random.OneIn(3)) random.Scribble({reinterpret_cast<char*>(stored.data()), stored.size()});
  }
  return inputs;
}

// On the reference and on the fastest back end, which must agree if nothing is float.
bool Invoke(const OwnedModel& model, Random& random) {
  if (Work(*model) > 1 << 19 || LargestWork(*model) > 1 << 21) return false;
  Runner reference(model, RunOptions{.backend = "reference"});
  Runner fastest(model, RunOptions{.backend = "auto"});
  if (!reference.extents().empty() && !random.OneIn(4)) {
    Ints extents;
    for (size_t i = 0; i < reference.extents().size(); ++i)
      extents.push_back(static_cast<int32_t>(random.Below(kLargestExtent + 1)));
    for (Runner* runner : {&reference, &fastest})
      testing::ErrorOf([&] { runner->SetExtents(extents); });
    if (reference.extents() != fastest.extents()) return false;
  }
  const std::vector<Bytes> inputs = Inputs(reference.model(), random);
  std::vector<Bytes> outputs[2];
  const std::string errors[] = {
      testing::ErrorOf([&] { outputs[0] = testing::Invoke(reference, inputs); }),
      testing::ErrorOf([&] { outputs[1] = testing::Invoke(fastest, inputs); })};
  bool integers = true;
  for (int i = 0; i < model->arena_tensor_count(); ++i)
    integers = integers && model->tensor(TensorId{i}).type != DataType::kFloat32;
  if (integers && (outputs[0] != outputs[1] || errors[0] != errors[1])) {
    std::string steps;
    for (const Step& step : fastest.prepared().steps())
      steps += fmt::format(" {}:{}", model->node(step.first_node).op().name, step.backend->name);
    throw std::logic_error("the back ends disagree on" + steps);
  }
  return !outputs[0].empty();
}

// The quantizer and the exporter are slow, so they get only some of the small models.
bool Exercise(const OwnedModel& model, const std::string& file) {
  Random random(std::hash<std::string>()(file));
  if (!Invoke(model, random)) return false;
  if (Work(*model) > 1 << 14 || !random.OneIn(4)) return true;
  testing::ErrorOf([&] { ExportTflite(ToGraph(*model)); });
  testing::ErrorOf([&] { ExportOnnx(ToGraph(*model)); });
  testing::ErrorOf([&] {
    const RandomSamples samples(2);
    const std::string recipe =
        fmt::format("extends = '{}'\nestimator = 'minmax'", random.From(BuiltInRecipes()).name);
    const OwnedModel quantized =
        Compile(testing::QuantizeBy(ToGraph(*model), recipe, &samples).graph);
    Invoke(quantized, random);
    Verify(model, quantized, samples, {});
  });
  return true;
}

Graph Read(FileFormat format, const std::string& file) {
  return format == FileFormat::kOctavo ? ToGraph(*OwnedModel(ToBuffer(file)))
                                       : ImportTflite(ToBuffer(file));
}

// As the programs do: that also tries open axes, and a decoder's cache.
OwnedModel Open(const std::string& file, const ImportOptions& options = {}) {
  return ReadModel({"file", std::as_bytes(std::span(file)), Folder()}, options);
}

bool RunModel(const std::string& file) { return Exercise(Open(file), file); }

// Changes one number among the axes and expressions. Empty if the model has none.
std::string MutateOpenShapes(const std::string& file, Random& random) {
  const OwnedModel model(ToBuffer(file));
  const std::span<const std::byte> part = model->open_shapes();
  if (part.size() < 4) return {};
  std::string changed = file;
  char* word = &changed[part.data() - model.bytes().data() + 4 * random.Below(part.size() / 4)];
  int32_t number = 0;
  std::memcpy(&number, word, sizeof number);
  number = static_cast<int32_t>(random.Integer(number));
  std::memcpy(word, &number, sizeof number);
  return changed;
}

template <FileFormat kFormat>
std::string MutateModel(const std::string& file, const std::string& donor, Random& random) {
  std::string changed;
  if (kFormat == FileFormat::kOctavo && random.OneIn(2))
    testing::ErrorOf([&] { changed = MutateOpenShapes(file, random); });
  if (!changed.empty()) return changed;
  if (kFormat != FileFormat::kOnnx && random.OneIn(kFormat == FileFormat::kOctavo ? 2 : 10)) {
    testing::ErrorOf([&] {
      const std::optional<Graph> graph =
          MutateGraph(Read(kFormat, file), Read(kFormat, donor), random);
      if (graph)
        changed = kFormat == FileFormat::kOctavo ? ToFile(Compile(*graph).bytes())
                                                 : ToFile(ExportTflite(*graph));
    });
  }
  if (changed.empty() && !random.OneIn(32)) changed = MutateFields(kFormat, file, donor, random);
  return changed.empty() ? MutateBytes(file, donor, random) : changed;
}

// A loop that counts to three, and a variable that a subgraph sets once.
constexpr std::string_view kControlFlow = R"(version 3
  operator_codes [ { builtin_code 119 } { builtin_code 58 } { builtin_code 0 } { builtin_code 129 }
                   { builtin_code 142 } { builtin_code 143 } { builtin_code 144 } { builtin_code 118 } ]
  buffers [ { } { data [ 0 ] } { data [ 3 ] } { data [ 1 ] } { data [ 0.5 ] } ]
  subgraphs [
    { tensors [ { shape 2 } { type 2 buffer 1 } { type 2 } { shape 2 } { type 13 } { shape 2 }
                { shape 2 } { type 6 buffer 3 } { type 2 } { shape 2 } ]
      inputs 0 outputs 9
      operators [ { opcode_index 3 CallOnceOptions { init_subgraph_index 3 } }
                  { inputs [ 1 0 ] outputs [ 2 3 ]
                    WhileOptions { cond_subgraph_index 1 body_subgraph_index 2 } }
                  { opcode_index 4 outputs 4 VarHandleOptions { shared_name v } }
                  { opcode_index 5 inputs 4 outputs 5 } { opcode_index 2 inputs [ 3 5 ] outputs 6 }
                  { opcode_index 6 inputs [ 4 6 ] }
                  { opcode_index 7 inputs [ 7 2 6 ] outputs [ 8 9 ]
                    IfOptions { then_subgraph_index 2 else_subgraph_index 2 } } ] }
    { tensors [ { type 2 } { shape 2 } { type 2 buffer 2 } { type 6 } ] inputs [ 0 1 ] outputs 3
      operators { opcode_index 1 inputs [ 0 2 ] outputs 3 } }
    { tensors [ { type 2 } { shape 2 } { type 2 buffer 3 } { type 2 } { shape 2 } ]
      inputs [ 0 1 ] outputs [ 3 4 ]
      operators [ { opcode_index 2 inputs [ 0 2 ] outputs 3 }
                  { opcode_index 2 inputs [ 1 1 ] outputs 4 } ] }
    { tensors [ { type 13 } { shape 2 buffer 4 } ]
      operators [ { opcode_index 4 outputs 0 VarHandleOptions { shared_name v } }
                  { opcode_index 6 inputs [ 0 1 ] } ] } ])";

Files SharedTfliteFiles() {
  Files files;
  AddFiles(testing::SharedPath("operators"), ".tflite", files);
  AddFiles(testing::SharedPath("corpus/models"), ".tflite", files);
  return files;
}

Files TfliteSeeds() {
  Files files = SharedTfliteFiles();
  files.push_back(FromText(FileFormat::kTflite, kControlFlow));
  for (const Graph& graph : SeedGraphs())
    testing::ErrorOf([&] { files.push_back(ToFile(ExportTflite(graph))); });
  return files;
}

// Shape arithmetic, counts and branches.
Files OpenOnnxFiles() {
  const std::string rows = OnnxInput("x", "batch steps 4");
  const auto side = [](const char* name, const char* op) {
    return fmt::format("attribute {{ name {} type 5 g {{ {} output {{ name {} }} }} }} ", name,
                       OnnxNode(op, "x", op), op);
  };
  return {
      OnnxModel(rows + OnnxList("a", "0") + OnnxList("b", "1") + OnnxList("c", "2") +
                OnnxNode("Shape", "x", "s") + OnnxNode("Slice", "s b c", "n") +
                OnnxNode("Add", "n b", "m") + OnnxNode("Div", "m c", "h") +
                OnnxNode("Slice", "x a h b", "t") +
                OnnxNode("Concat", "c b b", "r", OnnxInts("axis", "0")) +
                OnnxNode("Tile", "t r", "y")),
      OnnxModel(rows + OnnxNode("Relu", "x", "r") + OnnxNode("NonZero", "r", "i") +
                OnnxNode("Transpose", "i", "t") + OnnxNode("GatherND", "x t", "y")),
      OnnxModel(rows + OnnxInput("c", "", 9) +
                OnnxNode("If", "c", "y", side("then_branch", "Neg") + side("else_branch", "Abs")))};
}

// One layer of two heads, with 32 learnt positions.
std::string OnnxDecoder() {
  const auto heads = [](const std::string& name, const char* order) {
    return OnnxWeights("w" + name, "32 8") + OnnxNode("MatMul", "x w" + name, name + "1") +
           OnnxNode("Reshape", name + "1 split", name + "2") +
           OnnxNode("Transpose", name + "2", name, OnnxInts("perm", order));
  };
  return OnnxModel(
      OnnxInput("input_ids", "1 tokens", 7) + OnnxWeights("words", "12 32") +
      OnnxWeights("places", "32 32") + OnnxWeights("head", "8 12") + OnnxList("zero", "0") +
      OnnxList("one", "1") + OnnxList("split", "1 -1 2 4") + OnnxList("join", "1 -1 8") +
      OnnxNode("Shape", "input_ids", "shape") + OnnxNode("Gather", "shape one", "count") +
      OnnxNode("Slice", "places zero count", "p") + OnnxNode("Gather", "words input_ids", "e") +
      OnnxNode("Add", "e p", "x") + heads("q", "0 2 1 3") + heads("k", "0 2 3 1") +
      heads("v", "0 2 1 3") + OnnxNode("Concat", "count count", "square", OnnxInts("axis", "0")) +
      "initializer { name low data_type 1 float_data -1e30 } " +
      OnnxNode("Expand", "low square", "lows") + OnnxNode("Trilu", "lows one", "mask") +
      OnnxNode("MatMul", "q k", "s") + OnnxNode("Add", "s mask", "m") +
      OnnxNode("Softmax", "m", "w") + OnnxNode("MatMul", "w v", "a") +
      OnnxNode("Transpose", "a", "t", OnnxInts("perm", "0 2 1 3")) +
      OnnxNode("Reshape", "t join", "j") + OnnxNode("MatMul", "j head", "y"));
}

Files OctavoSeeds() {
  const OwnedModel decoder = Open(OnnxDecoder(), {.context = 32});
  Files files = {ToFile(decoder.bytes())};
  for (const char* recipe : {"extends = 'int4'\ncalibrate = false", "extends = 'dynamic'"})
    files.push_back(ToFile(Compile(testing::QuantizeBy(ToGraph(*decoder), recipe).graph).bytes()));
  for (const std::string& file : OpenOnnxFiles()) files.push_back(ToFile(Open(file).bytes()));
  for (const Graph& graph : SeedGraphs()) files.push_back(ToFile(Compile(graph).bytes()));
  for (const std::string& file : SharedTfliteFiles()) {
    testing::ErrorOf(
        [&] { files.push_back(ToFile(Compile(Read(FileFormat::kTflite, file)).bytes())); });
  }
  return files;
}

Files OnnxSeeds() {
  const std::string image = OnnxInput("x", "1 4 6 6");
  const std::string rows = OnnxInput("x", "3 2 4");
  const std::string scale = OnnxWeights("s", "") + OnnxWeights("z", "", 2);
  const std::string branch = "type 5 g { " + OnnxNode("Neg", "x", "n") + "output { name n } } }";
  Files files = {
      OnnxModel(
          image + OnnxWeights("w", "4 2 3 3") + OnnxWeights("b", "4") + OnnxWeights("m", "5 36") +
          OnnxNode("Conv", "x w b", "c", OnnxInts("pads", "1 1 1 1") + OnnxInts("group", "2")) +
          OnnxNode("BatchNormalization", "c b b b b", "n") + OnnxNode("Relu", "n", "r") +
          OnnxNode("MaxPool", "r", "p",
                   OnnxInts("kernel_shape", "2 2") + OnnxInts("strides", "2 2")) +
          OnnxNode("Flatten", "p", "f") + OnnxNode("Gemm", "f m", "y", OnnxInts("transB", "1"))),
      OnnxModel(image + scale + OnnxWeights("w", "4 4 1 1", 3) +
                OnnxNode("QuantizeLinear", "x s z", "q") +
                OnnxNode("DequantizeLinear", "q s z", "d") +
                OnnxNode("DequantizeLinear", "w s", "v") + OnnxNode("Conv", "d v", "c") +
                OnnxNode("QuantizeLinear", "c s z", "y")),
      OnnxModel(image + OnnxWeights("w", "4 2 2 2") + OnnxList("size", "1 2 9 9") +
                OnnxNode("ConvTranspose", "x w", "c") + OnnxNode("Resize", "c '' '' size", "y")),
      OnnxModel(rows + OnnxList("a", "0") + OnnxList("b", "1") + OnnxList("rest", "-1") +
                OnnxNode("Shape", "x", "s") + OnnxNode("Slice", "s a b", "t") +
                OnnxNode("Concat", "t rest", "u", OnnxInts("axis", "0")) +
                OnnxNode("Reshape", "x u", "r") + OnnxNode("Gather", "r b", "y")),
      OnnxModel(rows + OnnxWeights("g", "4") + OnnxNode("LayerNormalization", "x g g", "n") +
                OnnxNode("Transpose", "n", "t", OnnxInts("perm", "0 2 1")) +
                OnnxNode("MatMul", "n t", "m") + OnnxNode("Trilu", "m", "u") +
                OnnxNode("Softmax", "u", "y")),
      OnnxModel(rows + OnnxWeights("w", "1 8 4") + OnnxWeights("r", "1 8 2") +
                OnnxNode("LSTM", "x w r", "y", OnnxInts("hidden_size", "2"))),
      OnnxModel(rows + OnnxWeights("c", "", 9) +
                OnnxNode("If", "c", "y",
                         "attribute { name then_branch " + branch +
                             " attribute { name else_branch " + branch))};
  files.push_back(OnnxDecoder());
  std::ranges::copy(OpenOnnxFiles(), std::back_inserter(files));
  AddFiles(testing::SharedPath("corpus/models"), ".onnx", files);
  return files;
}

// Recipes.

Files RecipeSeeds() {
  Files files = {
      R"(extends = 'int8'
ignore = ['softmax', 'conv_?']
io = 'uint8'
min_sqnr = 12.5
input_range = { x0 = [-1, 1], '*' = { min = 0, max = 2e0 } }

[[rule]]
operators = "conv"
names = ['*_1']
weight_bits = 4
range = [0, 6] # a comment

[[rule]]
activations = 'int16'
)",
      "\uFEFFcalibrate = false\r\nfallback_range = [-8, 0x10]\r\ndynamic = true\r\nheadroom=4\r\n",
      "estimator = \"\"\"percentile\"\"\"\npercentile = 99\nsymmetric = true\nwide_hidden = true\n",
      "fuse_recurrent = false\nestimator = 'entropy'\nwhen = 1979-05-27T07:32:00Z\n",
      "\xFF\xFEi\0o\0=\0'\0i\0n\0t\0008\0'\0"s};
  for (const BuiltInRecipe& recipe : BuiltInRecipes())
    files.push_back(ToToml(LoadRecipe(recipe.name)));
  return files;
}

bool RunRecipe(const std::string& file) {
  // `extends` takes a path. Without a slash, even an escaped one, it stays within our folder.
  const std::string text = ToLower(DecodeText(file));
  if (text.find('/') != std::string::npos || text.find("2f") != std::string::npos) return false;
  const std::string name = Folder() / "recipe.toml";
  const Files lines = {text.substr(0, text.find('\n'))};
  testing::ErrorOf([&] { LoadRecipe("int8", lines); });
  const Recipe recipe = ParseRecipe(file, name);
  const std::string written = ToToml(recipe);
  std::string again;
  const std::string error = testing::ErrorOf([&] { again = ToToml(ParseRecipe(written, name)); });
  if (again != written)
    throw std::logic_error("it does not read back (" + error + "):\n" + written);
  Random random(std::hash<std::string>()(file));
  if (!random.OneIn(8)) return true;
  static const std::vector<Graph> kNetworks = SeedNetworks();
  const RandomSamples samples(2);
  return Invoke(
      Compile(Quantize(random.From(kNetworks), recipe, {.calibration = {&samples}}).graph), random);
}

// Data. The first byte picks the extension, and the second the model.

constexpr const char* kExtensions[] = {".npy", ".npz", ".png", ".wav", ".bin", ".csv", ".stats"};

const std::vector<OwnedModel>& DataModels() {
  static const std::vector<OwnedModel> kModels = [] {
    const Tensor inputs[] = {{"x", DataType::kFloat32, {1, 4}},
                             {"x", DataType::kUInt8, {1, 2, 2, 3}, {{0.5F}, {3}}},
                             {"x", DataType::kFloat32, {1, 1, 5, 2}},
                             {"x", DataType::kInt16, {4}},
                             {"x", DataType::kInt64, {2, 2}},
                             {"x", DataType::kBool, {}}};
    std::vector<OwnedModel> models;
    for (const Tensor& input : inputs) {
      Graph graph;
      graph.outputs = {testing::AddInput(graph, input)};
      models.push_back(Compile(graph));
    }
    return models;
  }();
  return kModels;
}

Files DataSeeds() {
  Files files;
  const auto add = [&](char extension, const std::string& content) {
    for (size_t model = 0; model < DataModels().size(); ++model)
      files.push_back(std::string{extension, static_cast<char>(model)} + content);
  };
  const std::string values = ToFile(testing::ToBytes(Floats{0, 1, 2, 3, 1, 0, 0, 0, 2, 2, 1, 3}));
  add(0, NpyHeader({'f', 4}, {3, 4}) + values);
  add(0, NpyHeader({'u', 1}, {4, 2, 2, 3}) + values);
  add(0, "\x93NUMPY\x02\0\x3C\0\0\0{'descr': '>i2', 'fortran_order': True, 'shape': (6L, 2,2)}\n"s +
             values);
  NpzWriter archive;
  archive.Add("x", {'f', 4}, {3, 4});
  archive.Append(0, std::as_bytes(std::span(values)));
  archive.Write(Folder() / "seed.npz");
  add(1, ToFile(ReadFile(Folder() / "seed.npz").span()));
  const auto append = [](void* file, void* bytes, int size) {
    static_cast<std::string*>(file)->append(static_cast<char*>(bytes), size);
  };
  for (const int channels : {1, 3, 4}) {
    std::string png, jpeg, bmp;
    stbi_write_png_to_func(append, &png, 4, 3, channels, values.data(), 0);
    stbi_write_jpg_to_func(append, &jpeg, 4, 3, channels, values.data(), 32 * channels);
    stbi_write_bmp_to_func(append, &bmp, 4, 3, channels, values.data());
    jpeg.insert(2,
                "\xFF\xE1\0\x1E"
                "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"s);
    for (const std::string& image : {png, jpeg, bmp}) add(2, image);
  }
  add(3,
      "RIFF\x54\0\0\0WAVEfmt \x10\0\0\0\x01\0\x02\0\x40\x1F\0\0\0\x7D\0\0\x04\0\x10\0data\x30\0\0\0"s +
          values);
  add(4, values);
  add(5, "a,b,c,d\n0,1,0,0\n\"1\",2.5e0,-3,4\r\n# note\n\n1,0,0,0\n");
  add(5, "file,label\n2.wav,0\nb\\1.png,cat\n/data/a/1.png 2\n");
  add(5, "\xEF\xBB\xBFTitle\n1,5;2;3;4\n");
  add(5,
      "\xFF\xFE"
      "1\0\n\0000\0\n\0002\0"s);
  const RandomSamples samples(2);
  files.push_back("\x06\0"s +
                  ToFile(EncodeStatistics(Calibrate(ToGraph(*DataModels()[0]), {&samples}))));
  return files;
}

bool RunData(const std::string& file) {
  if (file.size() < 2) return false;
  const std::string extension = kExtensions[static_cast<uint8_t>(file[0]) % std::size(kExtensions)];
  const auto choice = static_cast<uint8_t>(file[1]);
  const Model& model = *DataModels()[choice % DataModels().size()];
  if (extension == ".stats") {
    Statistics statistics = DecodeStatistics(ToBuffer(file.substr(2)).span());
    statistics.Merge(Statistics(statistics));
    const Graph graph = ToGraph(*DataModels()[0]);
    constexpr const char* kEstimators[] = {"minmax", "percentile", "mse", "entropy"};
    const Files settings = {"io=int8", "estimator="s + kEstimators[choice % 4]};
    return !Quantize(graph, LoadRecipe("int8", settings), {.statistics = &statistics})
                .graph.outputs.empty();
  }
  const std::filesystem::path path = Folder() / ("data" + extension);
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path, std::ios::binary) << file.substr(2);
  testing::ErrorOf([&] { ReadLabels(path, ClassLayout(model), 3); });
  const std::filesystem::path listed[] = {"a/1.png", "b/1.png", "2.wav"};
  testing::ErrorOf([&] { ReadLabelList(DataFile::Open(path), "/data", listed); });
  constexpr const char* kSteps[] = {"", "resize=none\nscale=1\nsample-rate=11025",
                                    "resize=cover\ncrop=0.6\nscale=1/255\nchannels=bgr"};
  const auto samples =
      OpenSamples(path, model, {.preprocessing = Preprocessing::FromText(kSteps[choice / 8 % 3])});
  const TensorView input = model.tensor(model.inputs()[0]);
  Bytes stored(input.bytes());
  for (const size_t sample : {size_t{0}, samples->size() - 1})
    samples->Read(sample, 0, input, stored);
  return true;
}

template <FileFormat kFormat>
constexpr Target ModelTarget(std::string_view name, Files (*seeds)()) {
  return {name, seeds, MutateModel<kFormat>, Survives<RunModel>};
}

constexpr Target kTargets[] = {ModelTarget<FileFormat::kOctavo>("model", OctavoSeeds),
                               ModelTarget<FileFormat::kTflite>("tflite", TfliteSeeds),
                               ModelTarget<FileFormat::kOnnx>("onnx", OnnxSeeds),
                               {"recipe", RecipeSeeds, MutateBytes, Survives<RunRecipe>},
                               {"data", DataSeeds, MutateBytes, Survives<RunData>}};

}  // namespace

const Target& FindTarget(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == name) return target;
  }
  throw Error("there is no fuzz target '{}'", name);
}

}  // namespace octavo::fuzz
