// Pools, reductions, and the operators that normalize rows.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantizer/gradients/gradients.h"
#include "runtime/ops/all.h"

namespace octavo::training {
namespace {

// Shares `g` among the elements that gave the result. Rounded values often tie.
void ShareAmongEqual(const Backward& backward, std::span<const int32_t> members, float result,
                     float g) {
  const std::span<const float> x = backward.input(0);
  const auto count = std::ranges::count_if(members, [&](int32_t i) { return x[i] == result; });
  for (const int32_t i : members) {
    if (x[i] == result) backward.gradient(0)[i] += g / static_cast<float>(count);
  }
}

void Spread(const Backward& backward, std::span<const int32_t> members, float g) {
  const std::span<float> gradient = backward.gradient(0);
  for (const int32_t i : members) gradient[i] += g;
}

// Each gets the product of all the others, without dividing by what may be zero.
void AddProduct(const Backward& backward, std::span<const int32_t> members, float g) {
  const std::span<const float> x = backward.input(0);
  Floats after(members.size() + 1, 1);
  for (size_t k = members.size(); k-- > 0;) after[k] = after[k + 1] * x[members[k]];
  for (size_t k = 0; k < members.size(); ++k) {
    backward.gradient(0)[members[k]] += g * after[k + 1];
    g *= x[members[k]];
  }
}

struct Row {
  std::span<const float> x;
  std::span<const float> y;
  std::span<const float> g;
  std::span<float> gradient;
};

template <typename Visit>
void ForEachRow(const Backward& backward, const Visit& visit) {
  const size_t length = backward.graph[backward.node.inputs[0]].shape.last();
  const std::span<float> gradient = backward.gradient(0);
  for (size_t first = 0; first < backward.incoming.size(); first += length) {
    visit(Row{backward.input(0).subspan(first, length), backward.output().subspan(first, length),
              backward.incoming.subspan(first, length),
              gradient.empty() ? gradient : gradient.subspan(first, length)});
  }
}

float Sum(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

float Dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

}  // namespace

void PoolGradient(const Backward& backward) {
  const ops::Pool pool = ops::ReadPool(backward.view());
  const auto& [rows, columns] = pool.window;
  Ints members;
  for (int32_t at = 0; at < std::ssize(backward.incoming); ++at) {
    const float g = backward.incoming[at];
    if (g == 0) continue;
    const int32_t pixel = at / pool.channels;
    const int32_t line = pixel / columns.output;
    const ops::PoolExtent down = ops::ExtentAt(rows, line % rows.output);
    const ops::PoolExtent across = ops::ExtentAt(columns, pixel % columns.output);
    members.clear();
    for (int32_t y = down.begin; y < down.end; ++y) {
      for (int32_t x = across.begin; x < across.end; ++x) {
        members.push_back(((line / rows.output * rows.input + y) * columns.input + x) *
                              pool.channels +
                          at % pool.channels);
      }
    }
    if (backward.node.op == &ops::kMaxPool) {
      ShareAmongEqual(backward, members, backward.output()[at], g);
    } else {
      Spread(backward, members, g / static_cast<float>(members.size()));
    }
  }
}

void ReduceGradient(const Backward& backward) {
  const ops::Reduction reduction = ops::ReadReduction(backward.view());
  const Operator* op = backward.node.op;
  Ints members;
  for (int32_t at = 0; at < reduction.kept.size(); ++at) {
    const float g = backward.incoming[at];
    const int32_t first = reduction.kept[at];
    members.clear();
    reduction.reduced.ForEach([&](int32_t offset) { members.push_back(first + offset); });
    if (op == &ops::kSum || op == &ops::kMean) {
      Spread(backward, members, op == &ops::kSum ? g : g / static_cast<float>(members.size()));
    } else if (op == &ops::kProduct) {
      AddProduct(backward, members, g);
    } else {
      ShareAmongEqual(backward, members, backward.output()[at], g);
    }
  }
}

void SoftmaxGradient(const Backward& backward) {
  const float beta = backward.view().get(ops::kBeta);
  ForEachRow(backward, [&](const Row& row) {
    const float mean = Dot(row.g, row.y);
    for (size_t i = 0; i < row.x.size(); ++i)
      row.gradient[i] += beta * row.y[i] * (row.g[i] - mean);
  });
}

void LogSoftmaxGradient(const Backward& backward) {
  const float beta = backward.view().get(ops::kBeta);
  ForEachRow(backward, [&](const Row& row) {
    const float total = Sum(row.g);
    for (size_t i = 0; i < row.x.size(); ++i)
      row.gradient[i] += beta * (row.g[i] - std::exp(row.y[i]) * total);
  });
}

void LayerNormGradient(const Backward& backward) {
  const float epsilon = backward.view().get(ops::kEpsilon);
  const std::span<const float> gains = backward.input(ops::kNormGain);
  const std::span<float> to_gains = backward.gradient(ops::kNormGain);
  const std::span<float> to_offsets = backward.gradient(ops::kNormOffset);
  const auto length = static_cast<float>(gains.size());
  const bool rms = backward.view().get(ops::kRms);
  Floats standard(gains.size());
  Floats gained(gains.size());
  ForEachRow(backward, [&](const Row& row) {
    const float mean = rms ? 0 : Sum(row.x) / length;
    std::ranges::transform(row.x, standard.begin(), [&](float x) { return x - mean; });
    const float inverse = 1 / std::sqrt(Dot(standard, standard) / length + epsilon);
    for (size_t i = 0; i < gains.size(); ++i) {
      standard[i] *= inverse;
      gained[i] = row.g[i] * gains[i];
      if (!to_gains.empty()) to_gains[i] += row.g[i] * standard[i];
      if (!to_offsets.empty()) to_offsets[i] += row.g[i];
    }
    const float level = rms ? 0 : Sum(gained) / length;
    const float tilt = Dot(gained, standard) / length;
    for (size_t i = 0; i < row.gradient.size(); ++i)
      row.gradient[i] += inverse * (gained[i] - level - standard[i] * tilt);
  });
}

void L2NormalizeGradient(const Backward& backward) {
  ForEachRow(backward, [&](const Row& row) {
    const float norm = std::max(std::sqrt(Dot(row.x, row.x)), 1e-6F);
    const float along = Dot(row.g, row.y);
    for (size_t i = 0; i < row.x.size(); ++i)
      row.gradient[i] += (row.g[i] - row.y[i] * along) / norm;
  });
}

}  // namespace octavo::training
