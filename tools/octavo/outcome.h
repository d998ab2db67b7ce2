// The result of comparing two models, as text, as JSON and as a page.

#pragma once

#include <string>
#include <vector>

#include "quantizer/quantize/job.h"
#include "tools/console/text.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

struct Outcome {
  const Model& first;
  const Model& second;
  const Verification& verification;
  std::string verified_on;
  const JobResult* job = nullptr;  // If the second model was just made.
};

Json ToJson(const Outcome& outcome);
std::string ToHtml(const Outcome& outcome, const std::string& title);

// What to try next, most promising first.
std::vector<std::string> Advise(const Outcome& outcome);

// Prints it, writes any report, and gives the exit status.
int Present(const Arguments& arguments, const Outcome& outcome);

}  // namespace octavo::cli
