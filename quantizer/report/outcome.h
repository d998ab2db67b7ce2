// The result of comparing two models, and what to make of it.

#pragma once

#include <filesystem>
#include <optional>

#include "quantizer/pipeline/findings.h"
#include "quantizer/pipeline/search.h"
#include "quantizer/verify/verify.h"

namespace octavo {

// Of a model that was just made.
struct Making : Findings {
  std::optional<SearchSummary> search = {};  // What recipe `auto` did, if it searched.
  bool random_inputs = false;                // No data was given to verify on.
  std::filesystem::path checkpoint = {};     // Of fine-tuning. Remove it once the model is saved.
};

struct Outcome {
  OwnedModel first;
  OwnedModel second;
  Verification verification;
  std::string verified_on;
  Recipe recipe;  // That made the second model, or else the default.
  std::optional<Making> making = {};

  bool random_inputs() const { return making && making->random_inputs; }
  bool searched() const { return making && making->search; }
  std::vector<std::string> Warnings() const;
};

std::string Decibels(const Deviation& deviation);  // "41.7" or "exact"
std::string Percent(double share);                 // Never "0.00%" for more than none.

// "24.1 ± 0.8", with two standard errors. Empty for labels.
std::string TaskDecibels(const OutputResult& output);

// "0.0123 ± 0.0008", with two standard errors.
std::string Divergence(const TokenResult& tokens);
// The second model's, as "28.01 (+1.93%)".
std::string Perplexity(const TokenResult::Perplexities& perplexities);

// The verdict and what it rests on, for a reader who knows no decibels.
std::string DescribeVerdict(const Outcome& outcome);

// How many of the weights have which bits and blocks, as a sentence. Empty without any blocks.
std::string DescribeWeights(const Model& model);

// What `auto` widened and what that costs, as sentences.
std::string DescribeSearch(const Outcome& outcome);

// How far the verdict would hold on other samples, as a sentence. Empty if it would.
std::string DescribeDoubt(const Verification& verification);

// What to try next, most promising first.
std::vector<std::string> Advise(const Outcome& outcome);

}  // namespace octavo
