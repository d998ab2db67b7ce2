// Holds the results of a comparison to the limits.

#pragma once

#include "quantizer/verify/verify.h"

namespace octavo {

// How many of the decisions may change, under a limit on the task SQNR.
double AllowedChanges(const Decisions& decisions, double min_task_sqnr);

// Fills in the failures, the warnings and `sure`.
void Judge(const VerifyLimits& limits, Verification& result);

}  // namespace octavo
