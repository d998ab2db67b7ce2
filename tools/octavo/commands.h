// The commands of `octavo`. Each returns an exit status, or throws an Error.

#pragma once

#include "formats/plan/target.h"
#include "graph/compile/owned_model.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

// Reads the command's one model.
OwnedModel OpenModel(const Arguments& arguments, bool check_batch = true);

int BackendsCommand(const Arguments& arguments);
int CalibrateCommand(const Arguments& arguments);
int ConvertCommand(const Arguments& arguments);
int FineTuneCommand(const Arguments& arguments);
int InspectCommand(const Arguments& arguments);
int OperatorsCommand(const Arguments& arguments);
int QuantizeCommand(const Arguments& arguments);
int RecipeCommand(const Arguments& arguments);
int RunCommand(const Arguments& arguments);
int VerifyCommand(const Arguments& arguments);

std::optional<FirmwareTarget> TargetOf(const Arguments& arguments);

}  // namespace octavo::cli
