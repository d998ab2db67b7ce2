// The commands of `octavo`. Each returns an exit status, or throws an Error.

#pragma once

#include "tools/octavo/arguments.h"

namespace octavo::cli {

int BackendsCommand(const Arguments& arguments);
int CalibrateCommand(const Arguments& arguments);
int ConvertCommand(const Arguments& arguments);
int FakeQuantCommand(const Arguments& arguments);  // `convert --fake-quant`
int FineTuneCommand(const Arguments& arguments);
int InspectCommand(const Arguments& arguments);
int OperatorsCommand(const Arguments& arguments);
int QuantizeCommand(const Arguments& arguments);
int RecipeCommand(const Arguments& arguments);
int RunCommand(const Arguments& arguments);
int VerifyCommand(const Arguments& arguments);

}  // namespace octavo::cli
