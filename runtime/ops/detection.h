// The post-processing of an SSD detector: decodes boxes and suppresses those that overlap.
//
//   inputs   encodings [1, boxes, 4 or more] and anchors [boxes, 4], each as y, x, height, width;
//            between them scores [1, boxes, classes], with or without a first background class
//   outputs  boxes [1, n, 4] as top, left, bottom, right; classes [1, n]; scores [1, n]; count [1]
//
// All are float32. n is max_detections * classes_per_detection, and unused entries are zero.

#pragma once

#include <cstdint>

#include "runtime/operator.h"

namespace octavo::ops {

extern const Family kDetectionFamily;
inline constexpr int kScores = 1, kAnchors = 2;
inline constexpr Operator kDetection{"detection", &kDetectionFamily, {}};

// [classes, max_detections, classes_per_detection, detections_per_class]. If the last is 0, boxes
// compete by their best score; otherwise each class is suppressed apart.
inline constexpr ListAttribute<int32_t> kLimits{"limits", AttributeRole::kRequired, 4};
// [lowest score, highest intersection over union]
inline constexpr ListAttribute<float> kThresholds{"thresholds", AttributeRole::kRequired, 2};
// What the encodings of y, x, height and width are divided by.
inline constexpr ListAttribute<float> kBoxScales{"box_scales", AttributeRole::kRequired, 4};

}  // namespace octavo::ops
