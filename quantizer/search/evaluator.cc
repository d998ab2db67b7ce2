#include "quantizer/search/evaluator.h"

#include <algorithm>
#include <cmath>

#include "quantizer/verify/verdict.h"

namespace octavo {
namespace {

// A search that stopped just past the limit would miss it on other samples half of the time. The
// verdict's own samples are few, too.
constexpr double kStandardErrors = 2.5;
constexpr double kMarginDb = 1;

double Decibels(double amplitude_ratio) { return 20 * std::log10(amplitude_ratio); }

double HeadroomOf(const OutputResult& result, const VerifyLimits& limits) {
  double headroom = result.has_nan ? -Deviation::kLimitDb : Deviation::kLimitDb;
  const auto note = [&](double decibels) { headroom = std::min(headroom, decibels - kMarginDb); };
  const Deviation& deviation = result.deviation;
  if (limits.min_sqnr) {
    note(TaskSqnr{"", deviation.sqnr_db(), deviation.noise_uncertainty()}.Pessimistic(
             kStandardErrors) -
         *limits.min_sqnr);
  }
  // The largest error grows with the number of samples.
  if (limits.max_error && deviation.max_abs_error() > 0)
    note(std::max(Decibels(*limits.max_error / deviation.max_abs_error() / 1.5),
                  -Deviation::kLimitDb));
  if (limits.any()) return headroom;
  // The default limit is a round figure, so a handful of samples should not widen a model for it.
  constexpr double kLargestDoubtDb = 2.5;
  for (const TaskSqnr& sqnr : result.task)
    note(std::max(sqnr.Pessimistic(kStandardErrors), sqnr.decibels - kLargestDoubtDb) -
         limits.min_task_sqnr);
  if (result.tokens) {
    const TokenMean& divergence = result.tokens->kl_divergence;
    const double pessimistic = divergence.value + kStandardErrors * divergence.standard_error;
    note(10 * std::log10(limits.max_kl_divergence / std::max(pessimistic, 1e-20)));
  }
  if (result.unmasked > 0) note(-Deviation::kLimitDb);
  return headroom;
}

}  // namespace

Evaluator::Evaluator(const OwnedModel& original, std::span<const Samples* const> parts,
                     VerifyOptions options)
    : original_(original), options_(std::move(options)) {
  constexpr int64_t kMacsForEach = 100'000'000'000;
  const size_t affordable = std::clamp<int64_t>(kMacsForEach / (Macs(*original) + 1), 24,
                                                options_.streaming.enabled ? 4096 : 1024);
  FindNextTokenOutputs(original, *parts[0], options_);
  OutputValues all(original->outputs().size());
  for (const Samples* samples : parts) {
    SampleSubset some =
        SomeSamples(*samples, std::min(affordable, SamplesToHold(*original)), options_.streaming);
    OutputValues expected = ComputeOutputs(original, *original, some, options_);
    for (size_t i = 0; i < all.size(); ++i)
      all[i].insert(all[i].end(), expected[i].begin(), expected[i].end());
    parts_.push_back({std::move(some), std::move(expected)});
  }
  options_.profiles = ProfileOutputs(*original, all, options_);
  for (const std::vector<Floats>& samples : all) {
    double power = 1e-30;
    for (const Floats& values : samples) {
      for (const double value : values) power += std::isfinite(value) ? value * value : 0;
    }
    powers_.push_back(power / static_cast<double>(samples.size()));
  }
}

double Evaluator::Headroom(size_t output, const std::vector<OutputValues>& found) const {
  const VerifyLimits& limits = options_.limits;
  OutputProfile profile = options_.profiles[output];
  // Any change of class may cost accuracy, and about every other one does.
  const bool classes = output == 0 && limits.max_accuracy_drop;
  if (classes && profile.columns > 1) profile.top_tie = 0;
  if (classes)
    profile.threshold = profile.columns > 1 ? std::nullopt : std::optional(Threshold{0.5F, 0});

  double headroom = Deviation::kLimitDb;
  OutputErrors pooled("", profile, 1);
  for (size_t p = 0; p < parts_.size(); ++p) {
    OutputErrors errors("", profile,
                        RunLength(parts_[p].samples.size(), options_.streaming.enabled));
    for (size_t sample = 0; sample < parts_[p].samples.size(); ++sample) {
      for (OutputErrors* sum : {&errors, &pooled})
        sum->Add(parts_[p].expected[output][sample], found[p][output][sample]);
    }
    headroom = std::min(headroom, HeadroomOf(errors.Result(), limits));
  }
  // Changed decisions are too few to count in each part. Half of the allowance is the margin.
  for (const Decisions& decisions : pooled.Result().decisions) {
    if (decisions.changed == 0 || (limits.any() && !classes)) continue;
    const double allowed =
        classes ? static_cast<double>(decisions.total) * *limits.max_accuracy_drop / 100
                : AllowedChanges(decisions, limits.min_task_sqnr) / 2;
    headroom = std::min(headroom, Decibels(std::max(allowed, classes ? 0.5 : 1) /
                                           static_cast<double>(decisions.changed)));
    if (classes) break;
  }
  return headroom;
}

double Evaluator::Headroom(const OwnedModel& model) const {
  std::vector<OutputValues> found;
  for (const Part& part : parts_)
    found.push_back(ComputeOutputs(model, *original_, part.samples, options_));
  double headroom = Deviation::kLimitDb;
  for (size_t i = 0; i < powers_.size(); ++i) headroom = std::min(headroom, Headroom(i, found));
  return headroom;
}

std::vector<std::string> Evaluator::Failures(const OwnedModel& model) const {
  VerifyLimits limits = options_.limits;
  // These two grow with the number of samples or need labels, so they hold only where they are
  // given.
  limits.max_error = limits.max_accuracy_drop = std::nullopt;
  if (options_.limits.any() && !limits.any()) return {};
  std::vector<OutputErrors> errors;
  for (size_t i = 0; i < powers_.size(); ++i)
    errors.emplace_back(original_->tensor(original_->outputs()[i]).name, options_.profiles[i], 1);
  Verification result;
  for (const Part& part : parts_) {
    const OutputValues found = ComputeOutputs(model, *original_, part.samples, options_);
    for (size_t i = 0; i < errors.size(); ++i) {
      for (size_t sample = 0; sample < part.samples.size(); ++sample)
        errors[i].Add(part.expected[i][sample], found[i][sample]);
    }
    result.samples += part.samples.size();
  }
  for (const OutputErrors& output : errors) result.outputs.push_back(output.Result());
  Judge(limits, result);
  return result.failures;
}

std::optional<double> Evaluator::GuessHeadroom(double error) const {
  constexpr double kUsualUncertaintyDb = 2;
  const VerifyLimits& limits = options_.limits;
  if (!(error > 0) || (limits.any() && !limits.min_sqnr)) return {};
  const double limit = options_.profiles[0].kind == OutputKind::kNextTokens
                           ? -10 * std::log10(limits.max_kl_divergence)
                           : limits.min_task_sqnr;
  return -10 * std::log10(error) - kUsualUncertaintyDb - kMarginDb -
         limits.min_sqnr.value_or(limit);
}

Floats Evaluator::ErrorWeights(size_t output, std::span<const float> values) const {
  const OutputProfile& profile = options_.profiles[output];
  if (!options_.limits.min_sqnr && !options_.limits.max_error) return profile.ErrorWeights(values);
  Floats weights(values.size(),
                 static_cast<float>(options_.limits.min_sqnr ? 1 / std::sqrt(powers_[output]) : 1));
  return weights;
}

}  // namespace octavo
