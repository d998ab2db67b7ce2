#include "graph/passes/passes.h"

#include "graph/ir/check.h"
#include "support/error.h"

namespace octavo {

void RunPasses(Graph& graph, std::span<const Pass> passes, const PassObserver& observer) {
  for (const Pass& pass : passes) {
    pass.run(graph);
    WithContext(fmt::format("after pass '{}'", pass.name), [&] {
      Validate(graph);
      InferOpenShapes(graph);
    });
    if (observer) observer(pass.name, graph);
  }
}

void Simplify(Graph& graph, const PassObserver& observer) {
  static constexpr Pass kPasses[] = {
      {"use quantized weights", passes::UseQuantizedWeights},
      {"fold constants", passes::FoldConstants},
      {"remove identities", passes::RemoveIdentities},
      {"merge duplicates", passes::MergeDuplicates},
      {"recognize activations", passes::RecognizeActivations},
      {"recognize layer norms", passes::RecognizeLayerNorms},
      {"remove dead nodes", passes::RemoveDeadNodes},
      {"matmul to fully connected", passes::MatMulToFullyConnected},
      {"fold scales and shifts", passes::FoldScalesAndShifts},
      {"fold activations", passes::FoldActivations},
      {"fold pads", passes::FoldPads},
      {"remove dead nodes", passes::RemoveDeadNodes},
      {"hoist strides", passes::HoistStrides},
  };
  RunPasses(graph, kPasses, observer);
}

}  // namespace octavo
