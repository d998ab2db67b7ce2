// Quantizing and verifying a decoder. Its samples are texts, and each step has a budget of tokens.

#pragma once

#include "quantizer/pipeline/verified.h"

namespace octavo {

// As QuantizeAndVerify. Recipe "auto" makes one model, since a decoder has no wider form to try.
VerifiedModel QuantizeAndVerifyDecoder(const Graph& graph, const OwnedModel& original,
                                       QuantizeTask job);

}  // namespace octavo
