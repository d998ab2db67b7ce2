// The result of comparing two models, as text, as JSON and as a page.

#pragma once

#include <string>
#include <vector>

#include "quantizer/pipeline/verified.h"
#include "support/display.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

struct Outcome {
  const Model& first;
  const Model& second;
  const Verification& verification;
  std::string verified_on;
  const Recipe& recipe;                // That made the second model, or else the default.
  const VerifiedModel* job = nullptr;  // If the second model was just made.
  std::string written = {};            // Where it then went.

  bool random_inputs() const { return job != nullptr && job->random_inputs; }
  bool searched() const { return job != nullptr && !job->search_account.empty(); }
};

std::string Decibels(const Deviation& deviation);  // "41.7" or "exact"
std::string Percent(double share);                 // Never "0.00%" for more than none.

Json ToJson(const Outcome& outcome);
std::string ToHtml(const Outcome& outcome, const std::string& title);
bool IsReport(std::string_view start);  // Whether a file starts as those pages do.

// What to try next, most promising first.
std::vector<std::string> Advise(const Outcome& outcome);

// Prints it, writes any report, and gives the exit status.
int Present(const Arguments& arguments, const Outcome& outcome);

}  // namespace octavo::cli
