// The scores of a language model: one row for each token, over the tokens that may follow it.
// What counts is the distribution that a softmax makes of each row.

#pragma once

#include <optional>
#include <span>

#include "data/feeder.h"
#include "quantizer/verify/moments.h"

namespace octavo {

// Whether the model has attention, scores every row of the table that it looks its tokens up in,
// and lets no token see a later one. Unless it has a cache, that takes two runs on a sample.
bool ScoresNextTokens(const OwnedModel& model, size_t output, const Samples& samples,
                      const RunOptions& options);

// Such texts show nothing of attention, where a token that sees only itself takes its own value.
bool HasOnlyLoneTokens(const Model& model, const Samples& samples);

inline constexpr int32_t kUnknownToken = -1;
inline constexpr int32_t kPadding = -2;

// For each of the `rows` that a sample gives an output, the token that really follows, or one of
// those two. Empty if the model has no input of tokens.
Ints ReadNextTokens(const Model& model, const Samples& samples, size_t sample, size_t rows);

// A mean over tokens.
struct TokenMean {
  double value = 0;
  double standard_error = 0;
};

struct TokenResult {
  struct Perplexities {
    double first;
    double second;
    TokenMean log_ratio;
  };

  int64_t tokens = 0;
  TokenMean kl_divergence = {};  // Of the second model from the first, in nats.
  double top1_agreement = 1;
  // The share of rows where the first model finds its own choice e times as likely as the second's.
  double clear_changes = 0;
  std::optional<Perplexities> perplexities = {};
};

class TokenErrors {
 public:
  // `next` is as ReadNextTokens gives it.
  void Add(std::span<const float> expected, std::span<const float> found, size_t vocabulary,
           std::span<const int32_t> next);

  TokenResult Result() const;

 private:
  // Neighbouring tokens are not independent, so a run of them is one observation.
  class Mean {
   public:
    void Add(double value);
    int64_t count() const { return count_; }
    TokenMean Result() const;

   private:
    int64_t count_ = 0;
    double sum_ = 0;
    double run_ = 0;
    Moments runs_;
  };

  Mean divergence_;
  Mean first_loss_;
  Mean added_loss_;
  int64_t changes_ = 0;
  int64_t clear_changes_ = 0;
};

// The square roots of each row's probabilities: how much an error in each score counts.
Floats RootProbabilities(std::span<const float> scores, size_t vocabulary);

}  // namespace octavo
