#include <flatbuffers/flexbuffers.h>

#include <optional>

#include "formats/tflite/translators.h"
#include "runtime/ops/detection.h"

namespace octavo::tflite {

void TranslateDetection(OperatorReader& reader) {
  const std::vector<uint8_t> bytes = ToVector(reader.stored().custom_options());
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size()))
    throw Error("its options are damaged");
  const flexbuffers::Map options = flexbuffers::GetRoot(bytes).AsMap();
  const auto get = [&](const char* key) {
    if (options[key].IsNull()) throw Error("option '{}' is missing", key);
    return options[key];
  };
  int32_t per_class = 0;
  if (options["use_regular_nms"].AsBool()) {
    constexpr int32_t kDefault = 100;
    per_class =
        options["detections_per_class"].IsNull() ? kDefault : get("detections_per_class").AsInt32();
    if (per_class == 0) throw Error("option 'detections_per_class' is 0");
  }
  reader.Finish(ops::kDetection,
                {reader.Dequantized(reader.input(0)), reader.Dequantized(reader.input(1)),
                 reader.Dequantized(reader.input(2))},
                {{ops::kLimits, Ints{get("num_classes").AsInt32(), get("max_detections").AsInt32(),
                                     get("max_classes_per_detection").AsInt32(), per_class}},
                 {ops::kThresholds,
                  Floats{get("nms_score_threshold").AsFloat(), get("nms_iou_threshold").AsFloat()}},
                 {ops::kBoxScales, Floats{get("y_scale").AsFloat(), get("x_scale").AsFloat(),
                                          get("h_scale").AsFloat(), get("w_scale").AsFloat()}}});
}

}  // namespace octavo::tflite
