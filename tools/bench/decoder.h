// Times a decoder as a chat uses it: a prompt in one run, of which only the last token is scored,
// and then one run for each further token.

#pragma once

#include "tools/bench/timing.h"

namespace octavo::bench {

class DecoderRun {
 public:
  // Throws unless the model is a decoder with room for those tokens.
  DecoderRun(HostedInterpreter& hosted, const Options& options);

  // Takes the whole text, from an empty cache, and gives its time in microseconds. Each part's
  // time includes the change of extents before it.
  double Time();
  // The rates are the medians of all texts but the first. It leaves the extents of the prompt.
  void Report(Measurement& result);

 private:
  void Resize(int32_t tokens);
  void Fill(int32_t position);
  void Run(int32_t position, int32_t tokens);
  void Restart();

  HostedInterpreter& hosted_;
  const Options& options_;
  int32_t prompt_;
  int32_t generated_;
  int length_axis_ = -1;
  std::vector<int32_t> extents_;
  bool is_warm_ = false;
  Timings prompts_;
  Timings generations_;
};

}  // namespace octavo::bench
