#include "tools/bench/decoder.h"

#include <cstring>
#include <utility>

#include "runtime/open/decoder.h"

namespace octavo::bench {

DecoderRun::DecoderRun(HostedInterpreter& hosted, const Options& options)
    : hosted_(hosted),
      options_(options),
      prompt_(options.prompt.value_or(0)),
      generated_(options.generate.value_or(0)),
      extents_(hosted.extents()) {
  const Model& model = hosted.model();
  const int32_t context = ContextOf(model);
  const auto refuse = [&](const std::string& cause) {
    throw std::runtime_error(options.model + ": " + cause);
  };
  if (context == 0 || model.inputs().size() != 1)
    refuse("--prompt and --generate are for a decoder with a cache, and it is none");
  length_axis_ = hosted.shapes().AxisOf(model.inputs()[0], 1);
  if (length_axis_ < 0) refuse("--prompt and --generate need an open length, and its own is fixed");
  if (prompt_ + generated_ == 0) refuse("--prompt and --generate are both 0");
  if (prompt_ + generated_ > context) {
    refuse(std::to_string(prompt_ + generated_) + " tokens exceed its context of " +
           std::to_string(context) + "; convert it with a larger --context");
  }
  if (const int scored = hosted.shapes().FindAxis(kScoredAxis); scored >= 0) extents_[scored] = 1;
}

void DecoderRun::Resize(int32_t tokens) {
  extents_[length_axis_] = tokens;
  Check(hosted_.Resize(extents_), options_.model + ": ");
}

// Tokens from all over the vocabulary, the same on every machine.
void DecoderRun::Fill(int32_t position) {
  const Model& model = hosted_.model();
  const TensorView input = model.tensor(model.inputs()[0]);
  const int32_t vocabulary = model.tensor(model.outputs()[0]).shape.last();
  const size_t width = ElementBits(input.type) / 8;
  for (int32_t i = 0; i < input.elements(); ++i) {
    const int64_t token = int64_t{7919} * (position + i + 1) % vocabulary;
    std::memcpy(hosted_.interpreter().input(0).data() + i * width, &token, width);
  }
}

void DecoderRun::Run(int32_t position, int32_t tokens) {
  Resize(tokens);
  Fill(position);
  Check(hosted_.interpreter().Invoke());
}

// Empties the cache, and runs the prompt.
void DecoderRun::Restart() {
  hosted_.interpreter().ResetState();
  if (prompt_ > 0) Run(0, prompt_);
}

double DecoderRun::Time() {
  hosted_.interpreter().ResetState();
  const auto start = Clock::now();
  if (prompt_ > 0) Run(0, prompt_);
  const double prompt_us = prompt_ > 0 ? MicrosecondsSince(start) : 0;
  for (int32_t i = 0; i < generated_; ++i) Run(prompt_ + i, 1);
  const double total_us = generated_ > 0 ? MicrosecondsSince(start) : prompt_us;
  if (std::exchange(is_warm_, true)) {
    prompts_.Add(prompt_us);
    generations_.Add(total_us - prompt_us);
  }
  return total_us;
}

void DecoderRun::Report(Measurement& result) {
  const auto rate = [](int32_t tokens, Timings& timings) {
    return tokens == 0 ? 0 : 1e6 * tokens / timings.Percentile(50);
  };
  result.prompt_tokens_per_s = rate(prompt_, prompts_);
  result.generated_tokens_per_s = rate(generated_, generations_);
  if (options_.profile && generated_ > 0) {
    Restart();
    Resize(1);
    int32_t done = 0;
    result.token_nodes = Profile(hosted_, options_.seconds, [&] {
      if (done == generated_) {
        Restart();
        Resize(1);
        done = 0;
      }
      Fill(prompt_ + done++);
    });
  }
  Resize(std::max(prompt_, 1));
  if (!options_.profile) return;
  result.nodes = prompt_ == 0 ? result.token_nodes : Profile(hosted_, options_.seconds, [&] {
    hosted_.interpreter().ResetState();
    Fill(0);
  });
}

}  // namespace octavo::bench
