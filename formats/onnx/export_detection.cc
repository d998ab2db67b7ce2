// An SSD's post-processing, around NonMaxSuppression. What that finds is padded at once, so all
// later shapes are fixed.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "formats/onnx/exporters.h"
#include "graph/edit/builder.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

class Detector {
 public:
  Detector(Writer& writer, const Node& node)
      : writer_(writer),
        node_(node),
        view_(writer.View(node)),
        classes_(view_.get(ops::kLimits)[0]),
        most_(view_.get(ops::kLimits)[1]),
        classes_per_box_(view_.get(ops::kLimits)[2]),
        most_per_class_(view_.get(ops::kLimits)[3]) {}

  void Write() {
    const Value boxes = Decode();
    const int32_t columns = view_.input(ops::kScores).shape.last();
    const Value scores =
        Slice(writer_.Real(node_.inputs[ops::kScores]), 2, columns - classes_, columns);
    const Found found = most_per_class_ > 0 ? ByClass(boxes, scores) : ByBestScore(boxes, scores);
    const Value labels = writer_.Cast(found.labels, kFloat32);
    const Value corners = writer_.Add("Gather", {boxes, found.boxes}, {{"axis", 1}});
    const Value is_used = Reshape(found.is_used, {1, most_, 1});
    Finish(0, corners, is_used, found.each, 4);
    Finish(1, labels, is_used, found.each, 1);
    Finish(2, found.scores, is_used, found.each, 1);
    writer_.SetReal(
        node_, writer_.Reduce("ReduceSum", writer_.Cast(found.is_used, kFloat32), {0}, true), 3);
  }

 private:
  // `each` entries for every detection that there may be, and whether there is one.
  struct Found {
    int32_t each;
    Value boxes;
    Value labels;
    Value scores;
    Value is_used;
  };

  Value Slice(Value value, int32_t axis, int32_t begin, int32_t end) {
    return writer_.Add("Slice", {value, writer_.Vector(Ints{begin}), writer_.Vector(Ints{end}),
                                 writer_.Vector(Ints{axis})});
  }
  Value Reshape(Value value, const Ints& shape) {
    return writer_.Add("Reshape", {value, writer_.Vector(shape)});
  }
  Value Column(Value rows, int column) {
    return writer_.Add("Gather", {rows, writer_.Scalar(column, kInt64)}, {{"axis", 1}});
  }

  Value Decode() {
    const Value codes = writer_.Real(node_.inputs[0]);
    const Value anchors = writer_.Real(node_.inputs[ops::kAnchors]);
    const auto scales = view_.get(ops::kBoxScales);
    const auto pair = [&](int32_t first) {
      const Value divisors =
          writer_.Constant(kFloat32, {2}, MakeData(Floats{scales[first], scales[first + 1]}));
      return writer_.Add("Div", {Slice(codes, 2, first, first + 2), divisors});
    };
    const Value sizes = Slice(anchors, 1, 2, 4);
    const Value centres =
        writer_.Add("Add", {writer_.Add("Mul", {pair(0), sizes}), Slice(anchors, 1, 0, 2)});
    const Value halves = writer_.Add(
        "Mul", {writer_.Add("Exp", {pair(2)}), writer_.Add("Mul", {sizes, writer_.Scalar(0.5)})});
    return writer_.Add(
        "Concat", {writer_.Add("Sub", {centres, halves}), writer_.Add("Add", {centres, halves})},
        {{"axis", 2}});
  }

  // Gives `rows` rows of a batch, a class and a box, and whether each was found. An empty box with
  // the best score leads each class, so that no tensor is ever empty.
  std::pair<Value, Value> Suppress(Value boxes, Value scores, int32_t limit, int32_t rows) {
    const auto thresholds = view_.get(ops::kThresholds);
    const auto with_leader = [&](Value value, float fill) {
      return writer_.Add("Pad",
                         {value, writer_.Vector(Ints{0, 1, 0, 0, 0, 0}), writer_.Scalar(fill)});
    };
    const Value by_class =
        writer_.Add("Transpose", {with_leader(scores, FLT_MAX)}, {{"perm", Ints{0, 2, 1}}});
    // ONNX's lowest score is exclusive.
    const Value kept = writer_.Add(
        "NonMaxSuppression",
        {with_leader(boxes, 0), by_class, writer_.Vector(Ints{limit + 1}),
         writer_.Scalar(thresholds[1]), writer_.Scalar(std::nextafter(thresholds[0], -INFINITY))});
    const Value padded = writer_.Add("Pad", {kept, writer_.Vector(Ints{0, 0, rows, 0})});
    const Value found =
        writer_.Add("Sub", {Slice(padded, 0, 1, rows + 1), writer_.Vector(Ints{0, 0, 1})});
    return {found, writer_.Add("Less", {writer_.Scalar(-1, kInt64), Column(found, 2)})};
  }

  Found ByBestScore(Value boxes, Value scores) {
    const auto [kept, is_used] =
        Suppress(boxes, writer_.Reduce("ReduceMax", scores, {2}, true), most_, most_);
    const Value indices = Column(kept, 2);
    const Value rows = writer_.Add("Gather", {scores, indices}, {{"axis", 1}});
    const int32_t each = std::min(classes_per_box_, classes_);
    const Values best = writer_.AddMany("TopK", {rows, writer_.Vector(Ints{each})}, 2);
    const Value repeated =
        writer_.Add("Tile", {Reshape(indices, {most_, 1}), writer_.Vector(Ints{1, each})});
    return {each, repeated, best[1], best[0], is_used};
  }

  Found ByClass(Value boxes, Value scores) {
    const int32_t limit = std::min({most_per_class_, most_, view_.input(0).shape[1]});
    const auto [kept, is_found] =
        Suppress(boxes, scores, limit,
                 std::max(SaturateToInt32(int64_t{classes_} * (limit + 1) + 1) - 1, most_));
    const Value places =
        writer_.Add("Gather", {kept, writer_.Vector(Ints{0, 2, 1})}, {{"axis", 1}});
    const Value candidates = writer_.Add(
        "Where", {is_found, writer_.Add("GatherND", {scores, places}), writer_.Scalar(-INFINITY)});
    const Values best = writer_.AddMany("TopK", {candidates, writer_.Vector(Ints{most_})}, 2);
    const Value chosen = writer_.Add("Gather", {kept, best[1]});
    return {1, Column(chosen, 2), Column(chosen, 1), best[0],
            writer_.Add("Gather", {is_found, best[1]})};
  }

  // Entries that are not used are zero.
  void Finish(int output, Value value, Value is_used, int32_t each, int32_t width) {
    value = writer_.Add("Where",
                        {is_used, Reshape(value, {1, most_, each * width}), writer_.Scalar(0)});
    if (const int32_t spare = classes_per_box_ - each; spare > 0) {
      const Ints pads = most_per_class_ > 0 ? Ints{0, 0, 0, 0, most_ * spare, 0}
                                            : Ints{0, 0, 0, 0, 0, width * spare};
      value = writer_.Add("Pad", {value, writer_.Vector(pads)});
    }
    writer_.SetReal(node_, Reshape(value, ToInts(view_.output(output).shape)), output);
  }

  Writer& writer_;
  const Node& node_;
  GraphNode view_;
  int32_t classes_;
  int32_t most_;
  int32_t classes_per_box_;
  int32_t most_per_class_;
};

}  // namespace

std::vector<Exporter> DetectionExporters() {
  return {{&ops::kDetectionFamily,
           [](Writer& writer, const Node& node) { Detector(writer, node).Write(); }}};
}

}  // namespace octavo::onnx_export
