// What training may change in an integer graph, as one vector of numbers.
//
// Each is in a unit in which a change of 1 is about one step of some tensor, so one learning rate
// suits them all, whatever the model's scales:
//
//   weights        real numbers that round to the codes
//   weight scales  logarithms of factors; the zero point stays, so the range stays symmetric
//   biases         shifts, in steps of the layer's output
//   ranges         logarithms of factors for the two ends, or one for both

#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "quantizer/gradients/tape.h"
#include "quantizer/recipe/recipe.h"
#include "quantizer/training/simulation.h"

namespace octavo::training {

class Parameters {
 public:
  // `recipe` made `integer`. Ranges that it or an operator prescribes are not trained.
  Parameters(Graph integer, const Recipe& recipe);

  const Floats& start() const { return start_; }  // Stands for the graph as it was given.

  // The integer graph that `values` stand for, not lowered yet.
  Graph Apply(std::span<const float> values) const;

  // The constants of a simulation whose gradients Collect needs.
  std::vector<TensorId> Variables(const Simulation& simulation) const;
  // Moves the gradients of those out of the tape, and adds to `gradient` what they mean here.
  void Collect(const Simulation& simulation, std::span<const float> values, Tape& tape,
               std::span<float> gradient) const;

  // After an update at `rate`: draws weights toward their codes, and keeps them within reach of
  // one.
  void Constrain(std::span<float> values, std::span<const float> mean_squares, float rate) const;

 private:
  struct Filter {
    TensorId id;
    CodeRange codes;
    size_t first;        // Its weights,
    size_t first_scale;  // and then a factor for each scale.
    size_t run;          // How many weights in a row share one.
  };
  struct Bias {
    TensorId id;
    TensorId input;  // If there is none, its scale is fixed.
    TensorId filter;
    TensorId original;
    Floats real;
    float unit;
    size_t first;
  };
  // Tensors that came with one scale keep one, as operators that move codes need.
  struct SharedRange {
    std::vector<TensorId> members;
    size_t low;  // The same as `high` if it is symmetric.
    size_t high;
  };

  size_t Claim(size_t count);
  // `input` is as in Bias, and `step` is one of the output in eight bits, or 0 for a float one.
  void AddLayer(Node& node, int filter, int bias, TensorId input, float step);
  void AddRecurrent(Node& node);
  void AddFilter(TensorId id);
  void AddRanges(const Recipe& recipe);
  void ApplyRange(const SharedRange& range, std::span<const float> values, Graph& graph) const;
  void ApplyFilter(const Filter& filter, std::span<const float> values, Graph& graph) const;

  Graph graph_;
  std::vector<Filter> filters_;
  std::vector<Bias> biases_;
  std::vector<SharedRange> ranges_;
  Floats start_;
};

}  // namespace octavo::training
