#include "runtime/ops/detection.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/cpu/reference/box.h"
#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

struct Candidate {
  float score;
  int32_t label;
  int32_t box;

  // Best first.
  bool operator<(const Candidate& other) const {
    if (score != other.score) return score > other.score;
    return label != other.label ? label < other.label : box < other.box;
  }
};

// Sorts the best `limit` to the front. A heap sort stays within bounds even with a NaN.
Span<Candidate> Best(Span<Candidate> all, size_t limit) {
  const Span<Candidate> best = all.first(std::min(limit, all.size()));
  std::partial_sort(all.begin(), best.end(), all.end());
  return best;
}

struct DetectionCall {
  Operand inputs[3];
  Operand outputs[4];
  int32_t box_count;
  int32_t encoding_length;
  int32_t score_length;
  int32_t classes;
  int32_t max_detections;
  int32_t classes_per_detection;
  int32_t detections_per_class;
  const float* thresholds;
  const float* scales;

  Box Decode(const Frame& frame, int32_t box) const {
    const float* code = frame.Read<float>(inputs[0]) + box * encoding_length;
    const float* anchor = frame.Read<float>(inputs[ops::kAnchors]) + box * 4;
    const auto center = [&](int i) {
      return static_cast<float>(double{code[i]} / scales[i] * anchor[2 + i] + anchor[i]);
    };
    const auto half = [&](int i) {
      return static_cast<float>(0.5 * std::exp(double{code[2 + i]} / scales[2 + i]) *
                                anchor[2 + i]);
    };
    return {center(0) - half(0), center(1) - half(1), center(0) + half(0), center(1) + half(1)};
  }

  Span<const float> Scores(const Frame& frame, int32_t box) const {
    return Span<const float>(frame.Read<float>(inputs[ops::kScores]) + box * score_length,
                             score_length)
        .last(classes);
  }

  // Leaves at `kept` the best boxes of one class, or of any for label -1, that overlap no better
  // one.
  size_t Suppress(const Frame& frame, int32_t label, size_t limit, Candidate* kept) const {
    size_t count = 0;
    for (int32_t box = 0; box < box_count; ++box) {
      const auto scores = Scores(frame, box);
      const float score =
          label < 0 ? *std::max_element(scores.begin(), scores.end()) : scores[label];
      if (score >= thresholds[0]) kept[count++] = {score, label, box};
    }
    size_t kept_count = 0;
    for (const Candidate candidate : Best({kept, count}, count)) {
      if (kept_count == limit) break;
      const Box box = Decode(frame, candidate.box);
      const auto overlaps = [&](const Candidate& better) {
        return box.Overlap(Decode(frame, better.box)) > thresholds[1];
      };
      if (std::none_of(kept, kept + kept_count, overlaps)) kept[kept_count++] = candidate;
    }
    return kept_count;
  }

  void Write(const Frame& frame, size_t at, const Candidate& found) const {
    frame.Write<Box>(outputs[0])[at] = found.box < 0 ? Box{} : Decode(frame, found.box);
    frame.Write<float>(outputs[1])[at] = static_cast<float>(found.label);
    frame.Write<float>(outputs[2])[at] = found.score;
  }

  void Run(const Frame& frame) const {
    for (int32_t i = 0; i < max_detections * classes_per_detection; ++i)
      Write(frame, i, {0, 0, -1});
    auto* found = reinterpret_cast<Candidate*>(frame.scratch);
    size_t count = 0;
    if (detections_per_class > 0) {
      for (int32_t label = 0; label < classes; ++label) {
        count += Suppress(frame, label, detections_per_class, found + count);
        count = Best({found, count}, max_detections).size();
      }
      for (size_t i = 0; i < count; ++i) Write(frame, i, found[i]);
    } else {
      count = Suppress(frame, -1, max_detections, found);
      for (size_t i = 0; i < count; ++i) {
        const Span<Candidate> labels(found + count, classes);
        for (int32_t label = 0; label < classes; ++label) {
          labels[label] = {Scores(frame, found[i].box)[label], label, found[i].box};
        }
        size_t at = i * classes_per_detection;
        for (const Candidate& best : Best(labels, classes_per_detection)) Write(frame, at++, best);
      }
    }
    *frame.Write<float>(outputs[3]) = static_cast<float>(count);
  }
};

}  // namespace

bool PrepareDetection(PrepareContext& context) {
  const NodeView& node = context.node();
  const Shape boxes = node.input(0).shape;
  const auto limits = node.get(ops::kLimits);
  context.RequestScratch(sizeof(Candidate) * (uint64_t{0} + boxes[1] + limits[0] + limits[1]));
  return context.Bind(
      DetectionCall{{node.input(0), node.input(ops::kScores), node.input(ops::kAnchors)},
                    {node.output(0), node.output(1), node.output(2), node.output(3)},
                    boxes[1],
                    boxes[2],
                    node.input(ops::kScores).shape.last(),
                    limits[0],
                    limits[1],
                    limits[2],
                    limits[3],
                    node.get(ops::kThresholds).data(),
                    node.get(ops::kBoxScales).data()});
}

}  // namespace octavo::reference
