#include "quantizer/verify/output_errors.h"

#include <algorithm>
#include <cmath>

#include "quantizer/verify/moments.h"

namespace octavo {

Floats Padded(std::span<const float> values, size_t size) {
  Floats padded(values.begin(), values.end());
  padded.resize(std::max(size, values.size()));
  return padded;
}

double TaskSqnr::Pessimistic(double standard_errors) const {
  return decibels - 10 * std::log10(1 + standard_errors * uncertainty);
}

const TaskSqnr* OutputResult::worst() const {
  return task.empty() ? nullptr : &*std::ranges::min_element(task, {}, &TaskSqnr::decibels);
}

OutputErrors::OutputErrors(std::string name, const OutputProfile& profile, size_t run_length)
    : profile_(profile),
      result_{std::move(name), profile.kind},
      run_length_(run_length),
      noises_(profile.measures.size()),
      tops_(profile.top_tie ? profile.columns : 0) {}

void OutputErrors::AddTopClasses(std::span<const float> expected, std::span<const float> found) {
  for (size_t at = 0; at < expected.size(); at += profile_.columns) {
    const auto ours = expected.subspan(at, profile_.columns);
    const auto theirs = found.subspan(at, profile_.columns);
    const auto top = std::ranges::max_element(ours);
    const float best = *top;
    // Where all scores are below a threshold, it does not matter which is highest.
    if (profile_.IsMasked(best) || (profile_.threshold && best < profile_.threshold->level))
      continue;
    ++top_classes_.total;
    ++tops_[top - ours.begin()];
    if (best - ours[std::ranges::max_element(theirs) - theirs.begin()] > *profile_.top_tie)
      ++top_classes_.changed;
  }
}

void OutputErrors::AddCrossings(std::span<const float> expected, std::span<const float> found) {
  const auto& [level, tie, covers] = *profile_.threshold;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!Covers(covers, i) || profile_.IsMasked(expected[i])) continue;
    ++sides_.total;
    positives_ += expected[i] > level ? 1 : 0;
    if (std::abs(expected[i] - level) > tie && (expected[i] > level) != (found[i] > level))
      ++sides_.changed;
  }
}

void OutputErrors::Add(std::span<const float> expected, std::span<const float> found,
                       std::span<const int32_t> next_tokens) {
  if (expected.size() != found.size()) {  // As when they detect different numbers of things.
    const size_t size = std::max(expected.size(), found.size());
    return Add(Padded(expected, size), Padded(found, size));
  }
  result_.deviation.Add(expected, found);
  const bool has_tokens = profile_.kind == OutputKind::kNextTokens;
  const auto telling = has_tokens ? expected.last(profile_.columns) : expected;
  if (samples_ == 0) first_.assign(telling.begin(), telling.end());
  // A few units in the last place are no variation.
  result_.varies = result_.varies || !std::ranges::equal(telling, first_, [](float a, float b) {
                     return a == b || std::abs(a - b) < 1e-6F * std::abs(b);
                   });
  if (has_tokens) {
    const auto is_nan = [](float value) { return std::isnan(value); };
    result_.has_nan = result_.has_nan || std::ranges::any_of(expected, is_nan) ||
                      std::ranges::any_of(found, is_nan);
    ++samples_;
    return tokens_.Add(expected, found, profile_.columns, next_tokens);
  }
  if (profile_.axis().Within(expected.size()).stride == 1) return AddRows(expected, found);
  AddRows(ToRows(profile_.axis(), expected), ToRows(profile_.axis(), found));
}

void OutputErrors::AddRows(std::span<const float> expected, std::span<const float> found) {
  for (size_t i = 0; i < expected.size(); ++i) {
    result_.has_nan = result_.has_nan || std::isnan(expected[i]) || std::isnan(found[i]);
    if (profile_.IsMasked(expected[i]) && !profile_.IsMasked(found[i])) ++result_.unmasked;
    if (profile_.kind != OutputKind::kLabels) continue;
    ++labels_.total;
    labels_.changed += expected[i] != found[i] ? 1 : 0;
    unusual_labels_ += expected[i] != profile_.usual_label ? 1 : 0;
  }
  for (size_t m = 0; m < noises_.size(); ++m) {
    const Measure& measure = profile_.measures[m];
    if (samples_ % run_length_ == 0) noises_[m].emplace_back();
    Noise& noise = noises_[m].back();
    if (measure.means.empty())
      noise.spread +=
          measure.spread * (static_cast<double>(expected.size()) / profile_.mean_elements);
    Moments errors;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (profile_.IsMasked(expected[i]) || !Covers(measure.covers, i)) continue;
      const size_t column = i % profile_.columns;
      const double value = measure.Value(expected[i], column);
      if (!measure.means.empty() && std::isfinite(value))
        noise.spread += (value - measure.means[column]) * (value - measure.means[column]) *
                        measure.corrections[column];
      const double error = expected[i] == found[i] ? 0 : measure.Value(found[i], column) - value;
      if (measure.centred && std::isfinite(error)) {
        errors.Add(error);
      } else {
        noise.error += std::isfinite(error) ? error * error : 1e100;
      }
    }
    noise.error += errors.squares;
  }
  ++samples_;
  if (profile_.top_tie) AddTopClasses(expected, found);
  if (profile_.threshold) AddCrossings(expected, found);
}

OutputResult OutputErrors::Result() const {
  OutputResult result = result_;
  if (profile_.kind == OutputKind::kNextTokens) result.tokens = tokens_.Result();
  for (size_t m = 0; m < noises_.size(); ++m) {
    Noise total;
    for (const Noise& noise : noises_[m])
      total = {total.error + noise.error, total.spread + noise.spread};
    TaskSqnr sqnr{profile_.measures[m].name, Deviation::kLimitDb, 0};
    if (total.error > 0) {
      sqnr.decibels = std::clamp(10 * std::log10(total.spread / total.error), -Deviation::kLimitDb,
                                 Deviation::kLimitDb);
      // The variance of a ratio of two sums, to first order.
      double variance = 0;
      for (const Noise& noise : noises_[m])
        variance +=
            std::pow(noise.error / total.error - noise.spread / std::max(total.spread, 1e-300), 2);
      const auto count = static_cast<double>(noises_[m].size());
      sqnr.uncertainty = count > 1 ? std::sqrt(variance * count / (count - 1)) : 1;
    }
    result.task.push_back(sqnr);
  }
  // Agreeing on nearly everything says little where one answer is nearly always right.
  const Decisions detections{"detections", 0.05, sides_.changed,
                             std::min(positives_, sides_.total - positives_)};
  const Decisions unusual{"less common labels", 0.1, labels_.changed, unusual_labels_};
  if (profile_.top_tie) {
    result.decisions = {top_classes_,
                        {"less common top classes", 0.05, top_classes_.changed,
                         top_classes_.total - std::ranges::max(tops_)}};
  }
  if (profile_.threshold) result.decisions.insert(result.decisions.end(), {sides_, detections});
  if (profile_.kind == OutputKind::kLabels) result.decisions = {labels_, unusual};
  return result;
}

}  // namespace octavo
