#include "formats/tflite/custom_options.h"
#include "formats/tflite/translators.h"
#include "formats/tflite/vocabulary.h"

namespace octavo::tflite {
namespace {

void Detection(OperatorReader& reader) {
  const CustomOptions options(reader);
  int32_t per_class = 0;
  if (options.contains("use_regular_nms") && options["use_regular_nms"].AsBool()) {
    constexpr int32_t kDefault = 100;
    per_class = options.contains("detections_per_class")
                    ? options.InRange("detections_per_class", 1, INT32_MAX)
                    : kDefault;
  }
  // The first converter knew nothing of these results, and gave them no shape and the type of the
  // whole model. TensorFlow Lite's kernel replaces both.
  for (size_t i = 0; i < reader.outputs().size(); ++i) {
    octavo::Tensor& output = reader.graph()[reader.output(i)];
    output.type = DataType::kFloat32;
    output.quantization = {};
  }
  const auto whole = [&](const char* key) { return options[key].AsInt32(); };
  const auto real = [&](const char* key) { return options[key].AsFloat(); };
  reader.Finish(ops::kDetection,
                {reader.Dequantized(reader.input(0)), reader.Dequantized(reader.input(1)),
                 reader.Dequantized(reader.input(2))},
                {{ops::kLimits, Ints{whole("num_classes"), whole("max_detections"),
                                     whole("max_classes_per_detection"), per_class}},
                 {ops::kThresholds, Floats{real("nms_score_threshold"), real("nms_iou_threshold")}},
                 {ops::kBoxScales,
                  Floats{real("y_scale"), real("x_scale"), real("h_scale"), real("w_scale")}}});
}

}  // namespace

std::vector<CustomTranslator> DetectionTranslators() { return {{kDetectionCode, Detection}}; }

}  // namespace octavo::tflite
