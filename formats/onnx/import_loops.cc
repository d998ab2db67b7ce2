// Loop and Scan, which are unrolled.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

constexpr int32_t kMostTrips = 4096;

StoredGraph& ReadBody(NodeReader& node, size_t least_outputs) {
  const auto* body = node.Find<std::shared_ptr<StoredGraph>>("body");
  if (body == nullptr) throw Error("attribute 'body' is missing");
  if ((*body)->outputs.size() < least_outputs)
    throw Error("its body has {} outputs, expected at least {}", (*body)->outputs.size(),
                least_outputs);
  return **body;
}

// Its outputs are plain numbers, as those of any other translator that does not take codes.
std::vector<TensorId> RunTrip(NodeReader& node, StoredGraph& body, int32_t trip,
                              const std::vector<TensorId>& arguments) {
  if (trip == kMostTrips)
    throw Error(ErrorKind::kLimit, "more than {} trips are not supported", kMostTrips);
  std::vector<TensorId> results = WithContext(
      fmt::format("trip {}", trip), [&] { return node.importer().Repeat(body, arguments); });
  for (TensorId& id : results) id = node.Rescaled(id, {});
  return results;
}

// Joins one value of each trip along a new axis.
TensorId Stack(NodeReader& node, std::vector<TensorId> values, int axis) {
  if (values.empty()) throw Error("an empty tensor is not supported, and it makes no trip");
  for (TensorId& id : values) id = node.Reshape(id, WithAxis(node.dims(id), axis));
  return node.Concat(std::move(values), axis);
}

class Loop {
 public:
  explicit Loop(NodeReader& node) : node_(node) {
    for (size_t i = 2; i < node.input_count(); ++i) carried_.push_back(node.Input(i));
    const TensorId given = node.OptionalInput(1);
    goes_on_ = given == kNoTensor ? node.Scalar(node.Temporary(DataType::kBool), 1) : Flag(given);
  }

  void Run() {
    StoredGraph& body = ReadBody(node_, 1 + carried_.size());
    gathered_.resize(body.outputs.size() - 1 - carried_.size());
    const double limit = ReadLimit();
    for (int32_t trip = 0; trip < limit && !HasEnded(); ++trip) {
      if (!IsKnown(goes_on_) && limit > kMostTrips) {
        throw Error(
            "a condition that depends on the data is supported only with a trip count of up to {}",
            kMostTrips);
      }
      std::vector<TensorId> arguments = {node_.Int64s({}, {trip}), node_.Scalar(goes_on_, 1)};
      arguments.insert(arguments.end(), carried_.begin(), carried_.end());
      Advance(RunTrip(node_, body, trip, arguments));
    }
    for (size_t i = 0; i < carried_.size(); ++i) node_.SetOutput(carried_[i], i);
    const TensorId count = CountTrips();
    for (size_t i = 0; i < gathered_.size(); ++i) {
      const TensorId all = Stack(node_, gathered_[i], 0);
      node_.SetOutput(count == kNoTensor ? all : node_.Trim(all, 0, count), carried_.size() + i);
    }
  }

 private:
  TensorId Flag(TensorId id) const {
    if (node_.type(id) != DataType::kBool || node_.shape(id).elements() != 1)
      throw Error("its condition must be one bool");
    return node_.Reshape(id, {});
  }

  double ReadLimit() const {
    const TensorId id = node_.OptionalInput(0);
    return id == kNoTensor ? INFINITY : node_.Number(id, "trip count");
  }

  // One that follows from open extents counts as known, so that reading it asks for fixed ones.
  bool IsKnown(TensorId flag) const {
    return node_.graph()[flag].is_constant() || node_.graph().symbols.contains(flag);
  }
  bool HasEnded() const {
    return IsKnown(goes_on_) && node_.Numbers(goes_on_, "condition")[0] == 0;
  }

  // Once the condition depends on the data, each trip is a branch, which may leave all as it was.
  void Advance(const std::vector<TensorId>& results) {
    const bool certain = IsKnown(goes_on_);
    const auto update = [&](TensorId& value, TensorId next) {
      if (!certain && node_.dims(next) != node_.dims(value)) {
        throw Error(
            "a value whose shape changes is not supported if the condition depends on the data");
      }
      value = certain
                  ? next
                  : node_.Add(ops::kBranch, {goes_on_, next, value}, {}, node_.TemporaryLike(next));
    };
    for (size_t i = 0; i < carried_.size(); ++i) update(carried_[i], results[1 + i]);
    for (size_t i = 0; i < gathered_.size(); ++i) {
      const TensorId next = results[1 + carried_.size() + i];
      TensorId value = certain ? next : node_.BroadcastTo(node_.Scalar(next, 0), node_.dims(next));
      update(value, next);
      gathered_[i].push_back(value);
    }
    taken_.push_back(goes_on_);
    update(goes_on_, Flag(results[0]));
  }

  // kNoTensor if every trip is certain to be made, or nothing needs the count.
  TensorId CountTrips() {
    if (gathered_.empty() || taken_.empty() || IsKnown(taken_.back())) return kNoTensor;
    return Reduce(node_, ops::kSum, node_.Cast(Stack(node_, taken_, 0), DataType::kInt64), {0},
                  /*keep=*/false);
  }

  NodeReader& node_;
  TensorId goes_on_ = kNoTensor;
  std::vector<TensorId> carried_;
  std::vector<std::vector<TensorId>> gathered_;  // For each further output, its value in each trip.
  std::vector<TensorId> taken_;                  // Whether each trip is made.
};

// An attribute with a value for each scanned input, or for each output. They are 0 by default.
Ints ReadList(NodeReader& node, const char* name, size_t count) {
  Ints values = node.IntList(name);
  if (values.empty()) values.resize(count);
  if (values.size() != count)
    throw Error("attribute '{}' has {} values, expected {}", name, values.size(), count);
  return values;
}

void TranslateScan(NodeReader& node) {
  if (node.opset() < 9) throw Error("it is not supported before opset 9");
  const std::vector<TensorId> inputs = node.Inputs();
  const int32_t scanned = node.Int("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    throw Error("it scans {} of {} inputs", scanned, inputs.size());
  std::vector<TensorId> states(inputs.begin(), inputs.end() - scanned);
  const std::span<const TensorId> sequences = std::span(inputs).last(scanned);
  StoredGraph& body = ReadBody(node, states.size());
  std::vector<std::vector<TensorId>> gathered(body.outputs.size() - states.size());
  Ints axes = ReadList(node, "scan_input_axes", scanned);
  const Ints backward = ReadList(node, "scan_input_directions", scanned);
  int32_t trips = 0;
  for (int32_t i = 0; i < scanned; ++i) {
    axes[i] = ResolveAxis(axes[i], node.rank(sequences[i]));
    const int32_t steps = node.dims(sequences[i])[axes[i]].fixed();
    if (i > 0 && steps != trips) throw Error("its sequences have {} and {} steps", trips, steps);
    trips = steps;
  }
  for (int32_t trip = 0; trip < trips; ++trip) {
    std::vector<TensorId> arguments = states;
    for (int32_t i = 0; i < scanned; ++i) {
      const Value sequence(node, sequences[i]);
      arguments.push_back(sequence.At(axes[i], backward[i] != 0 ? trips - 1 - trip : trip)
                              .Reshape(WithoutAxis(sequence.dims(), axes[i])));
    }
    const std::vector<TensorId> results = RunTrip(node, body, trip, arguments);
    std::copy_n(results.begin(), states.size(), states.begin());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[states.size() + i]);
  }
  for (size_t i = 0; i < states.size(); ++i) node.SetOutput(states[i], i);
  const Ints output_axes = ReadList(node, "scan_output_axes", gathered.size());
  const Ints prepends = ReadList(node, "scan_output_directions", gathered.size());
  for (size_t i = 0; i < gathered.size(); ++i) {
    if (prepends[i] != 0) std::ranges::reverse(gathered[i]);
    node.SetOutput(Stack(node, gathered[i], output_axes[i]), states.size() + i);
  }
}

}  // namespace

Translators LoopTranslators() {
  return {{"Loop", [](NodeReader& node) { Loop(node).Run(); }}, {"Scan", TranslateScan}};
}

}  // namespace octavo::onnx
