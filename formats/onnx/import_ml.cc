// The operators of ai.onnx.ml that skl2onnx writes for scalers, linear models and MLPs.

#include <cmath>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

// As [samples, features], in float.
TensorId Features(NodeReader& node) {
  const TensorId x = node.Cast(node.Input(0), DataType::kFloat32);
  if (node.rank(x) == 1) return node.Reshape(x, WithAxis(node.dims(x), 0));
  if (node.rank(x) != 2) throw Error("an input of rank {} is not supported", node.rank(x));
  return x;
}

// kNoTensor if the attribute is absent.
TensorId Vector(NodeReader& node, const char* name) {
  const Floats* values = node.Find<Floats>(name);
  if (values == nullptr || values->empty()) return kNoTensor;
  return node.Constant({static_cast<int32_t>(values->size())}, *values);
}

void TranslateScaler(NodeReader& node) {
  TensorId x = node.Cast(node.Input(0), DataType::kFloat32);
  if (const TensorId offset = Vector(node, "offset"); offset != kNoTensor)
    x = node.Add(ops::kSub, {x, offset});
  const TensorId scale = Vector(node, "scale");
  node.SetOutput(scale == kNoTensor ? x : node.Add(ops::kMul, {x, scale}));
}

void TranslateBinarizer(NodeReader& node) {
  const Value x(node, node.Input(0));
  node.SetOutput(x.Cast(DataType::kFloat32).Above(node.Real("threshold", 0)).Cast(node.type(x)));
}

void TranslateImputer(NodeReader& node) {
  const Value x(node, node.Input(0));
  const TensorId imputed = Vector(node, "imputed_value_floats");
  if (imputed == kNoTensor) throw Error("imputing anything but floats is not supported");
  node.Ignore("replaced_value_int64");
  const float missing = node.Real("replaced_value_float", 0);
  const Value present =
      std::isnan(missing) ? x.Compare(ops::kEqual, x) : x.Compare(ops::kNotEqual, missing);
  node.SetOutput(x.Where(present, imputed));
}

// A value outside the categories gives zeros. With "zeros" 0, ONNX Runtime fails on it instead.
void TranslateOneHotEncoder(NodeReader& node) {
  node.Ignore("zeros");
  const auto* categories = node.Find<std::vector<int64_t>>("cats_int64s");
  if (categories == nullptr || categories->empty())
    throw Error("categories that are text are not supported");
  const Value x = Value(node, node.Input(0)).Cast(DataType::kInt64);
  const TensorId all = node.Int64s({static_cast<int32_t>(categories->size())}, *categories);
  node.SetOutput(
      x.Reshape(WithAxis(x.dims(), -1)).Compare(ops::kEqual, all).Cast(DataType::kFloat32));
}

void TranslateNormalizer(NodeReader& node) {
  const TensorId x = node.Cast(node.Input(0), DataType::kFloat32);
  const Ints last = {ResolveAxis(-1, node.rank(x))};
  const size_t kind = node.Choice("norm", {"MAX", "L1", "L2"});
  const TensorId norm =
      kind == 0 ? Reduce(node, ops::kReduceMax, x, last)
      : kind == 1
          ? Reduce(node, ops::kSum, node.Add(ops::kAbs, {x}), last)
          : node.Add(ops::kSqrt, {Reduce(node, ops::kSum, node.Add(ops::kMul, {x, x}), last)});
  const TensorId is_zero = node.Compare(ops::kEqual, norm, node.Scalar(norm, 0));
  node.SetOutput(node.Add(ops::kDiv, {x, node.Select(is_zero, node.Scalar(norm, 1), norm)}));
}

void TranslateArrayFeatureExtractor(NodeReader& node) {
  TensorId x = node.Input(0);
  if (node.rank(x) == 1) x = node.Reshape(x, WithAxis(node.dims(x), 0));
  const Dim count = node.dims(node.Input(1)).elements();
  const TensorId indices = node.Reshape(node.Input(1), Dims{count});
  node.SetOutput(
      node.Add(ops::kGather, {x, indices}, {{ops::kAxis, ResolveAxis(-1, node.rank(x))}}));
}

TensorId LinearScores(NodeReader& node) {
  const TensorId x = Features(node);
  const TensorId coefficients = Vector(node, "coefficients");
  if (coefficients == kNoTensor) throw Error("attribute 'coefficients' is missing");
  std::vector operands = {x, node.Reshape(coefficients, {-1, node.dims(x)[1].fixed()})};
  if (const TensorId intercepts = Vector(node, "intercepts"); intercepts != kNoTensor)
    operands.push_back(intercepts);
  return node.Add(ops::kFullyConnected, operands);
}

void TranslateLinearRegressor(NodeReader& node) {
  node.Choice("post_transform", {"NONE"});
  const TensorId scores = LinearScores(node);
  if (node.Int("targets", 1) != node.dims(scores)[1].fixed())
    throw Error("its coefficients are not those of {} targets", node.Int("targets", 1));
  node.SetOutput(scores);
}

void TranslateLinearClassifier(NodeReader& node) {
  node.Ignore("multi_class");  // The transform says all that it does.
  if (node.Has("classlabels_strings")) throw Error("labels that are text are not supported");
  const TensorId scores = LinearScores(node);
  const auto* labels = node.Find<std::vector<int64_t>>("classlabels_ints");
  const int32_t classes = node.dims(scores)[1].fixed();
  if (labels == nullptr || std::ssize(*labels) != classes || classes < 2)
    throw Error("only a row of coefficients for each of several labels is supported");
  const TensorId best =
      node.Add(ops::kArgMax, {scores}, {{ops::kAxis, 1}}, node.Temporary(DataType::kInt64));
  node.SetOutput(node.Add(ops::kGather, {node.Int64s({classes}, *labels), best}));
  const size_t transform = node.Choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  const Operator& op =
      transform == 1 ? static_cast<const Operator&>(ops::kLogistic) : ops::kSoftmax;
  node.SetOutput(transform == 0 ? scores : node.Add(op, {scores}), 1);
}

// Its result is a list of dictionaries. The scores that it would pair with labels take its place.
void TranslateZipMap(NodeReader& node) {
  node.Ignore("classlabels_int64s");
  node.Ignore("classlabels_strings");
  node.SetOutput(node.Input(0));
}

}  // namespace

Translators MachineLearningTranslators() {
  return {{"ai.onnx.ml.ArrayFeatureExtractor", TranslateArrayFeatureExtractor},
          {"ai.onnx.ml.Binarizer", TranslateBinarizer},
          {"ai.onnx.ml.Imputer", TranslateImputer},
          {"ai.onnx.ml.LinearClassifier", TranslateLinearClassifier},
          {"ai.onnx.ml.LinearRegressor", TranslateLinearRegressor},
          {"ai.onnx.ml.Normalizer", TranslateNormalizer},
          {"ai.onnx.ml.OneHotEncoder", TranslateOneHotEncoder},
          {"ai.onnx.ml.Scaler", TranslateScaler},
          {"ai.onnx.ml.ZipMap", TranslateZipMap}};
}

}  // namespace octavo::onnx
