// A model file as a tree of fields, to change or to write by hand. Whatever the fields hold, the
// result is a sound FlatBuffer or protobuf, so it gets past the parser to the checks behind it.

#pragma once

#include <string>
#include <string_view>

#include "tests/fuzz/fuzz.h"

namespace octavo::fuzz {

enum class FileFormat : uint8_t { kOctavo, kTflite, kOnnx };

// Changes a few fields, and then mostly fits constants to their shapes again. Empty if the file
// cannot be parsed.
std::string MutateFields(FileFormat format, const std::string& file, const std::string& donor,
                         Random& random);

// From words between spaces, named as in the schema: "dims [ 2 3 ] name x type { ... }". A union
// goes by its member's name. Raw bytes are a list of int32, or of float32 where they have a point,
// which is repeated to fill the constant.
std::string FromText(FileFormat format, std::string_view text);

// Parts of that text for ONNX. `type` is ONNX's number for it; lists are words between spaces.
std::string OnnxModel(const std::string& graph, int opset = 18);
std::string OnnxInput(const std::string& name, const std::string& extents, int type = 1);
std::string OnnxWeights(const std::string& name, const std::string& extents, int type = 1);
std::string OnnxList(const std::string& name, const std::string& values);  // Of int64.
std::string OnnxInts(const std::string& name, const std::string& values);  // An attribute.
std::string OnnxNode(const std::string& op, const std::string& inputs, const std::string& outputs,
                     const std::string& attributes = "");

}  // namespace octavo::fuzz
