// Quantizing, training and then verifying, as `octavo finetune` does.

#pragma once

#include "quantizer/pipeline/verified.h"
#include "quantizer/training/trainer.h"

namespace octavo::training {

struct FineTuned : Trained {
  VerifiedModel result;
};

// As QuantizeAndVerify, whose result is the start. The calibration samples are those to train
// on, any labels are theirs, and there is no other data.
FineTuned FineTune(const Graph& graph, const OwnedModel& original, const QuantizeTask& asked,
                   const Settings& settings);

}  // namespace octavo::training
