#include "formats/plan/stages.h"

#include <algorithm>

#include "formats/plan/patches.h"
#include "formats/plan/placement.h"

namespace octavo::plan {
namespace {

constexpr int kLongestChain = 8;
// A step takes about 150 bytes of flash, and as long to start as moving this many bytes does.
constexpr int64_t kStepCost = 512;

// A way to run some nodes.
struct Option {
  Stage stage;
  int64_t cost;
};

class Scheduler {
 public:
  Scheduler(const Model& model, std::span<const NodeCall> calls) : model_(model), calls_(calls) {
    ShareBlocks();
    options_.resize(model.node_count());
    for (int node = 0; node < model.node_count(); ++node) AddLoneOptions(node);
  }

  void AllowPatches() {
    for (int first = 0; first < model_.node_count(); ++first) {
      std::vector<Sweep> chain;
      for (int last = first; last < std::min(first + kLongestChain, model_.node_count()); ++last) {
        const std::optional<Sweep> sweep = SweepOf(calls_[last], model_.node(last));
        if (!sweep ||
            (last > first && (!Continues(last) || sweep->axis.input != chain.back().axis.output)))
          break;
        chain.push_back(*sweep);
        if (last > first) AddChainOptions(first, last, chain);
      }
    }
  }

  // The smallest goal that Choose can meet.
  int64_t LeastNeed() const {
    std::vector<int64_t> least(options_.size() + 1, INT64_MAX);
    least[0] = 0;
    for (size_t last = 0; last < options_.size(); ++last) {
      for (const Option& option : options_[last])
        least[last + 1] =
            std::min(least[last + 1], std::max(least[option.stage.first], option.stage.need));
    }
    return least.back();
  }

  // The cheapest stages of which none needs more than `goal`, in place.
  ArenaLayout Choose(int64_t goal) const {
    std::vector<int64_t> cost(options_.size() + 1, INT64_MAX);
    std::vector<const Stage*> chosen(cost.size());
    cost[0] = 0;
    for (size_t last = 0; last < options_.size(); ++last) {
      for (const auto& [stage, own] : options_[last]) {
        if (stage.need > goal || cost[stage.first] == INT64_MAX ||
            cost[stage.first] + own >= cost[last + 1])
          continue;
        cost[last + 1] = cost[stage.first] + own;
        chosen[last + 1] = &stage;
      }
    }
    std::vector<Stage> stages;
    for (size_t end = options_.size(); end > 0; end = chosen[end]->first)
      stages.push_back(*chosen[end]);
    std::ranges::reverse(stages);
    return PlaceStages(std::move(stages), goal);
  }

 private:
  // Views and elementwise nodes share their input's block, as in the runtime's planner.
  void ShareBlocks() {
    for (int i = 0; i < model_.arena_tensor_count(); ++i) {
      const Placement placement = model_.placement(TensorId{i});
      const std::optional<size_t> shared = SharedBlock(TensorId{i}, placement.first_use);
      block_of_.push_back(shared.value_or(blocks_.size()));
      if (shared) {
        blocks_[*shared].last = std::max(blocks_[*shared].last, placement.last_use);
      } else {
        blocks_.push_back({placement.first_use, placement.last_use,
                           static_cast<int64_t>(model_.tensor(TensorId{i}).bytes())});
      }
    }
  }

  std::optional<size_t> SharedBlock(TensorId id, int writer) const {
    if (writer < 0) return {};
    const ModelNode node = model_.node(writer);
    if (node.output_ids()[0] != id) return {};
    if (node.op().family->aliasing == Aliasing::kView && IsView(node))
      return block_of_[Index(node.input_ids()[0])];
    for (int i = 0; i < node.input_count(); ++i) {
      if (!MayOverwrite(node, node.input(i))) continue;
      const size_t block = block_of_[Index(node.input_ids()[i])];
      if (blocks_[block].last == writer) return block;
    }
    return {};
  }

  size_t InputBlock(int node) const { return block_of_[Index(model_.node(node).input_ids()[0])]; }
  size_t OutputBlock(int node) const { return block_of_[Index(model_.node(node).output_ids()[0])]; }

  // Whether the node alone reads what the one before it gives.
  bool Continues(int node) const {
    const TensorId input = model_.node(node).input_ids()[0];
    return input == model_.node(node - 1).output_ids()[0] &&
           model_.placement(input).last_use == node;
  }

  // All that is alive during these nodes, but for what they make.
  int64_t BytesBeside(int first, int last) const {
    int64_t bytes = 0;
    for (const Block& block : blocks_) {
      if (block.first < first && block.last >= first) bytes += Aligned(block.bytes);
      if (block.first == last && first == last && &block != OwnBlock(last))
        bytes += Aligned(block.bytes);
    }
    return bytes;
  }

  // The block that the node starts for its first output, if it does.
  const Block* OwnBlock(int node) const {
    if (model_.node(node).output_count() == 0) return nullptr;
    const Block& block = blocks_[OutputBlock(node)];
    return block.first == node ? &block : nullptr;
  }

  // With and without moving the input into the region.
  void AddOptions(Stage stage, int64_t output, std::optional<int64_t> lead, int64_t buffers,
                  int64_t cost) {
    const int64_t beside = BytesBeside(stage.first, stage.last);
    stage.buffers = Aligned(output);
    stage.region_bytes = stage.buffers + buffers;
    stage.need = beside + stage.region_bytes;
    options_[stage.last].push_back({stage, cost});
    if (!lead || blocks_[InputBlock(stage.first)].last != stage.first) return;
    const int64_t input = Aligned(blocks_[InputBlock(stage.first)].bytes);
    stage.lead = Aligned(*lead);
    stage.buffers = std::max(stage.buffers, *stage.lead + input);
    stage.region_bytes = stage.buffers + buffers;
    stage.need = beside - input + stage.region_bytes;
    options_[stage.last].push_back({stage, cost + kStepCost + input});
  }

  void AddLoneOptions(int node) {
    const Block* own = OwnBlock(node);
    AddOptions({.first = node, .last = node, .lead = {}}, own != nullptr ? own->bytes : 0,
               own != nullptr ? LeadOf(calls_[node], model_.node(node)) : std::nullopt, 0, 0);
  }

  void AddChainOptions(int first, int last, std::span<const Sweep> chain) {
    // The chain's output must start a block within it, and so may not lie over its input.
    const Block& output = blocks_[OutputBlock(last)];
    if (OwnBlock(first) == nullptr) return;
    for (int32_t rows = 1; rows < chain.back().axis.output; rows += 1 + rows / 4) {
      const Patches patches(chain, rows);
      int64_t buffers = 0;
      for (const int64_t bytes : patches.buffer_bytes) buffers += Aligned(bytes);
      AddOptions({.first = first, .last = last, .patch_rows = rows, .lead = {}}, output.bytes,
                 patches.lead, buffers,
                 (kStepCost * std::ssize(chain) + buffers / (rows + 1)) * patches.count);
    }
  }

  // Time is counted in stages. The blocks within a chain get none.
  ArenaLayout PlaceStages(std::vector<Stage> stages, int64_t goal) const {
    std::vector<int32_t> time_of = {-1};  // By node, from -1.
    for (int32_t time = 0; const Stage& stage : stages) time_of.resize(stage.last + 2, time++);
    time_of.push_back(static_cast<int32_t>(stages.size()));
    std::vector<Block> blocks = blocks_;
    for (Block& block : blocks) {
      block.first = time_of[block.first + 1];
      block.last = time_of[block.last + 1];
    }
    for (const Stage& stage : stages) {
      if (stage.region_bytes == 0) continue;
      for (int node = stage.first; node < stage.last; ++node) {
        if (OutputBlock(node) != OutputBlock(stage.last)) blocks[OutputBlock(node)].last = -2;
      }
      blocks[OutputBlock(stage.last)].first_bytes = stage.region_bytes;
      if (stage.lead) --blocks[InputBlock(stage.first)].last;
    }
    for (Block& block : blocks) {
      if (block.last < block.first) block.bytes = 0;
    }
    ArenaLayout layout{std::move(stages), {}, Place(blocks, goal, kBlockBytes)};
    for (const size_t block : block_of_)
      layout.offsets.push_back(static_cast<uint32_t>(blocks[block].offset));
    return layout;
  }

  const Model& model_;
  std::span<const NodeCall> calls_;
  std::vector<Block> blocks_;                 // Their times are nodes.
  std::vector<size_t> block_of_;              // By TensorId.
  std::vector<std::vector<Option>> options_;  // By their last node.
};

}  // namespace

ArenaLayout LayOutArena(const Model& model, std::span<const NodeCall> calls,
                        std::optional<int64_t> limit) {
  Scheduler scheduler(model, calls);
  ArenaLayout best =
      scheduler.Choose(4 * int64_t{kMaxArenaBytes});  // Every node alone, and nothing moved.
  best.bytes = static_cast<int64_t>(model.arena_bytes());
  // The file's own offsets also share among slices and concatenations.
  for (int i = 0; i < model.arena_tensor_count(); ++i)
    best.offsets[i] = model.placement(TensorId{i}).offset;
  const auto consider = [&](int64_t goal) {
    ArenaLayout layout = scheduler.Choose(goal);
    if (layout.bytes < best.bytes) best = std::move(layout);
  };
  consider(scheduler.LeastNeed());
  if (!limit || best.bytes <= *limit) return best;
  scheduler.AllowPatches();
  // Gaps between blocks can take the arena past the goal, so lower ones are tried too.
  constexpr int kTries = 16;
  const int64_t least = scheduler.LeastNeed();
  for (int i = kTries; i >= 0 && best.bytes > *limit; --i)
    consider(least + std::max<int64_t>(*limit - least, 0) * i / kTries);
  return best;
}

}  // namespace octavo::plan
