// The layers of two networks with seeded weights, from a square image to 1000 logits.

#pragma once

#include <utility>

#include "graph/compile/owned_model.h"

namespace octavo::testing {

// `type` is that of the activations: int8 or int16.
OwnedModel MakeMobileNetV2(int32_t batch, int32_t side, DataType type = DataType::kInt8);
OwnedModel MakeResNet50(int32_t batch, int32_t side, DataType type = DataType::kInt8);

inline constexpr std::pair<const char*, decltype(&MakeResNet50)> kNetworks[] = {
    {"ResNet-50", &MakeResNet50}, {"MobileNetV2", &MakeMobileNetV2}};

}  // namespace octavo::testing
