// A graph lists both sides of a branch in line. ONNX wants each inside its If, since the side that
// is not taken need not be valid.

#include <algorithm>
#include <set>
#include <utility>

#include "formats/onnx/export_program.h"

namespace octavo::onnx_export {
namespace {

// With all that its branches read.
void CollectReads(const Operation& operation, std::set<Value>& reads) {
  reads.insert(operation.inputs.begin(), operation.inputs.end());
  for (const Body& branch : operation.branches) {
    for (const Operation& inner : branch.operations) CollectReads(inner, reads);
  }
}

bool Feeds(const Operation& operation, const std::set<Value>& reads) {
  return std::ranges::any_of(operation.outputs, [&](Value value) { return reads.contains(value); });
}

// Takes from `before` the choices on the If's condition whose results nothing else there reads.
void GatherChoices(Program& program, Operation& result, std::vector<Operation>& before) {
  std::set<Value> reads;
  for (size_t i = before.size(); i-- > 0;) {
    const Operation& choice = before[i];
    const bool joins =
        choice.type == kChoice && choice.inputs[0] == result.inputs[0] && !Feeds(choice, reads);
    CollectReads(choice, reads);
    if (!joins) continue;
    result.outputs.push_back(choice.outputs[0]);
    for (size_t side = 0; side < 2; ++side) {
      // A branch must itself write what it gives.
      const Value copy{static_cast<int32_t>(program.values.size())};
      program.values.push_back({choice.name + (side == 0 ? "/then" : "/else")});
      result.branches[side].operations.push_back(
          {program[copy].name, "Identity", {choice.inputs[1 + side]}, {copy}});
      result.branches[side].outputs.push_back(copy);
    }
    before.erase(before.begin() + static_cast<ptrdiff_t>(i));
  }
}

// Moves operations from `before` to the front of the branch that alone needs them.
void FillBranches(Operation& result, std::vector<Operation>& before, std::set<Value> outside) {
  std::set<Value> reads[2];
  for (size_t side = 0; side < 2; ++side) {
    for (const Operation& copy : result.branches[side].operations) CollectReads(copy, reads[side]);
  }
  outside.insert(result.inputs[0]);
  std::vector<Operation> staying;
  for (; !before.empty(); before.pop_back()) {
    Operation& operation = before.back();
    const bool feeds[] = {Feeds(operation, reads[0]), Feeds(operation, reads[1])};
    if (Feeds(operation, outside) || (feeds[0] && feeds[1])) {
      CollectReads(operation, outside);
      staying.push_back(std::move(operation));
    } else if (feeds[0] || feeds[1]) {
      const size_t side = feeds[0] ? 0 : 1;
      CollectReads(operation, reads[side]);
      result.branches[side].operations.push_back(std::move(operation));
    }
  }
  before.assign(std::make_move_iterator(staying.rbegin()), std::make_move_iterator(staying.rend()));
  for (Body& branch : result.branches) std::ranges::reverse(branch.operations);
}

void Nest(Program& program, Body& body) {
  std::vector<Operation> before = std::exchange(body.operations, {});
  std::set<Value> reads(body.outputs.begin(), body.outputs.end());
  while (!before.empty()) {
    if (!Feeds(before.back(), reads)) {
      before.pop_back();
      continue;
    }
    Operation operation;
    if (before.back().type == kChoice) {
      operation = {before.back().name, "If", {before.back().inputs[0]}, {}, {}, {{}, {}}};
      GatherChoices(program, operation, before);
      FillBranches(operation, before, reads);
      for (Body& branch : operation.branches) Nest(program, branch);
    } else {
      operation = std::move(before.back());
      before.pop_back();
    }
    CollectReads(operation, reads);
    body.operations.push_back(std::move(operation));
  }
  std::ranges::reverse(body.operations);
}

}  // namespace

void NestBranches(Program& program) { Nest(program, program.body); }

}  // namespace octavo::onnx_export
