#include "quantizer/verify/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

constexpr size_t kFewSamples = 8;
constexpr int64_t kFewTokens = 512;

// No limit can be met by evidence that shows nothing.
void CheckEvidence(Verification& result) {
  for (const OutputResult& output : result.outputs) {
    if (output.has_nan)
      result.failures.push_back(fmt::format("output '{}' holds a NaN", output.name));
  }
  if (!result.shows_nothing) return;
  result.failures.push_back(
      result.samples == 1
          ? "the only sample is constant, so it shows nothing"
          : fmt::format(
                "the float model's outputs are the same for all {} samples, so they show nothing",
                result.samples));
}

// A verdict is sure if two standard errors either way would not change it.
void NoteDoubt(double decibels, double uncertainty, double limit, Verification& result) {
  if (std::abs(decibels - limit) <= 10 * std::log10(1 + 2 * uncertainty))
    result.doubt = Doubt::kNearLimit;
}

void CheckFitness(const OutputResult& output, double limit, Verification& result) {
  const auto fail = [&](const std::string& reason) {
    result.failures.push_back(
        fmt::format("output '{}' ({}) {}", output.name, Name(output.kind), reason));
  };
  if (output.unmasked > 0)
    fail(fmt::format("has {} masked entries that no longer are", output.unmasked));
  if (const TaskSqnr* worst = output.worst()) {
    NoteDoubt(worst->decibels, worst->uncertainty, limit, result);
    if (worst->decibels < limit) {
      fail(fmt::format("is at {:.1f} dB {}, below the limit of {:g} dB", worst->decibels,
                       worst->name.empty() ? "about its spread" : worst->name, limit));
    }
  }
  for (const Decisions& decisions : output.decisions) {
    const double allowed = AllowedChanges(decisions, limit);
    const auto changed = static_cast<double>(decisions.changed);
    if (std::abs(changed - allowed) < 2 * std::sqrt(changed) ||
        (output.kind == OutputKind::kLabels && allowed < 1 && decisions.total > 0))
      result.doubt = Doubt::kNearLimit;
    // A single decision that changes may be chance.
    if (changed <= std::max(allowed, result.samples >= kFewSamples ? 1.0 : 0.0)) continue;
    fail(fmt::format("has {} changes among {} {}, above the limit of {:.3g}", decisions.changed,
                     decisions.total, decisions.name, allowed));
    break;
  }
}

// The logarithm of the perplexity is expected to grow by the divergence, so both have one limit.
// But it varies far more from text to text, and fails only beyond chance.
void CheckNextTokens(const OutputResult& output, double limit, Verification& result) {
  const auto fail = [&](const std::string& reason) {
    result.failures.push_back(fmt::format("output '{}' {}", output.name, reason));
  };
  const TokenResult& tokens = *output.tokens;
  const TokenMean& divergence = tokens.kl_divergence;
  if (tokens.tokens == 0) fail("has only padding, which shows nothing");
  if (std::abs(divergence.value - limit) < 2 * divergence.standard_error)
    result.doubt = Doubt::kNearLimit;
  if (divergence.value > limit)
    fail(fmt::format("has a KL divergence of {:.3g}, above the limit of {:g}", divergence.value,
                     limit));
  if (tokens.clear_changes > std::max(limit / 2, 1.5 / static_cast<double>(tokens.tokens))) {
    fail(
        fmt::format("changes {:.1f}% of the top tokens where float has a clear choice, above the "
                    "limit of {:g}%",
                    100 * tokens.clear_changes, 50 * limit));
  }
  if (!tokens.perplexities) return;
  const TokenMean& growth = tokens.perplexities->log_ratio;
  if (growth.value - 3 * growth.standard_error > limit) {
    fail(fmt::format("raises the perplexity by {:.1f}%, above the limit of {:.1f}%",
                     100 * std::expm1(growth.value), 100 * std::expm1(limit)));
  }
}

void CheckGivenLimits(const OutputResult& output, const VerifyLimits& limits,
                      Verification& result) {
  const Deviation& deviation = output.deviation;
  if (limits.min_sqnr) {
    NoteDoubt(deviation.sqnr_db(), deviation.noise_uncertainty(), *limits.min_sqnr, result);
    if (deviation.sqnr_db() < *limits.min_sqnr) {
      result.failures.push_back(
          fmt::format("output '{}' is at {:.1f} dB, below the limit of {:g} dB", output.name,
                      deviation.sqnr_db(), *limits.min_sqnr));
    }
  }
  if (limits.max_error && deviation.max_abs_error() > *limits.max_error) {
    result.failures.push_back(
        fmt::format("output '{}' is off by up to {:.4g}, above the limit of {:g}", output.name,
                    deviation.max_abs_error(), *limits.max_error));
  }
}

void CheckAccuracy(const VerifyLimits& limits, Verification& result) {
  if (result.at_chance) {
    (limits.max_accuracy_drop ? result.failures : result.warnings)
        .push_back(fmt::format(
            "the float model's accuracy of {:.1f}% is no better than chance, so a drop in it says "
            "nothing; check the order of the labels and the scaling of the samples",
            100 * *result.first_accuracy));
  } else if (limits.max_accuracy_drop) {
    const double drop = 100 * (*result.first_accuracy - *result.second_accuracy);
    if (drop > *limits.max_accuracy_drop + 1e-9) {
      result.failures.push_back(
          fmt::format("accuracy drops by {:.2f} points, above the limit of {:g}", drop,
                      *limits.max_accuracy_drop));
    }
  }
}

// Quiet samples fill little of a range too, so that is mentioned only where it may explain a
// failure.
void WarnOfMisscaledInputs(Verification& result) {
  constexpr float kLeastFilled = 1.0F / 8;
  const auto width = [](const Range& range) { return range.max - range.min; };
  for (const LayerResult& layer : result.layers) {
    if (!layer.is_input) continue;
    std::string sign;
    if (layer.clipped >= 0.01) {
      sign = fmt::format("is clipped: {:.0f}% of its values lie outside", 100 * layer.clipped);
    } else if (!result.passed() && width(layer.seen) > 0 &&
               width(layer.seen) < kLeastFilled * width(layer.range)) {
      sign = fmt::format("is coarsely rounded: its values fill {:.2g}% of",
                         100 * width(layer.seen) / width(layer.range));
    } else {
      continue;
    }
    result.warnings.push_back(fmt::format(
        "input '{}' {} the model's range of {:.4g} to {:.4g}, and they reach from {:.4g} to "
        "{:.4g}; was it calibrated on data scaled the same way?",
        layer.name, sign, layer.range.min, layer.range.max, layer.seen.min, layer.seen.max));
  }
}

}  // namespace

// Decisions change in proportion to the size of the error.
double AllowedChanges(const Decisions& decisions, double min_task_sqnr) {
  return static_cast<double>(decisions.total) * decisions.allowed_share *
         std::pow(10, (kDefaultMinTaskSqnr - min_task_sqnr) / 20);
}

void Judge(const VerifyLimits& limits, Verification& result) {
  CheckEvidence(result);
  for (const OutputResult& output : result.outputs) {
    if (limits.any()) {
      CheckGivenLimits(output, limits, result);
    } else if (output.tokens) {
      CheckNextTokens(output, limits.max_kl_divergence, result);
    } else {
      CheckFitness(output, limits.min_task_sqnr, result);
    }
  }
  const TokenResult* tokens = result.tokens();
  if (tokens != nullptr ? tokens->tokens < kFewTokens : result.samples < kFewSamples)
    result.doubt = Doubt::kFewSamples;
  CheckAccuracy(limits, result);
  WarnOfMisscaledInputs(result);
}

}  // namespace octavo
