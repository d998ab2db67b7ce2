// Cached attention in a run that starts a text, so that the cache holds only this run's rows.

#include <Eigen/Core>

#include "quantizer/gradients/gradients.h"
#include "runtime/ops/cached_attention.h"

namespace octavo::training {
namespace {

using Matrix = Eigen::MatrixXf;  // A column for each token.
using Head = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;
using ConstHead = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;

// With a `direction` of -1 it turns back, which is also the gradient of turning.
Matrix Rotate(const Backward& backward, const ops::CachedAttention& shape, Matrix head,
              float direction) {
  if (shape.pairs == 0) return head;
  const auto table = [&](size_t input) {
    return Eigen::ArrayXXf::Map(backward.input(input).data(), shape.pairs, shape.rows);
  };
  const bool interleaved = backward.view().get(ops::kInterleavedPairs);
  const auto half = [&](int32_t start) {
    return head(Eigen::seqN(start, shape.pairs, interleaved ? 2 : 1), Eigen::all);
  };
  const int32_t offset = interleaved ? 1 : shape.pairs;
  const Eigen::ArrayXXf firsts = half(0);
  const Eigen::ArrayXXf seconds = half(offset);
  half(0) = firsts * table(ops::kCosines) - direction * seconds * table(ops::kSines);
  half(offset) = seconds * table(ops::kCosines) + direction * firsts * table(ops::kSines);
  return head;
}

void AddHead(const Backward& backward, const ops::CachedAttention& shape, int32_t sample,
             int32_t head) {
  const int32_t key_head = head / (shape.heads / shape.key_heads);
  const auto read = [&](const ops::CachedAttention::Rows& rows, int32_t index) {
    return ConstHead(&backward.input(rows.input)[shape.Start(rows, sample, 0, index)], shape.depth,
                     shape.rows, rows.pitch);
  };
  const auto add = [&](const ops::CachedAttention::Rows& rows, int32_t index,
                       const Matrix& gradient) {
    const std::span<float> to = backward.gradient(rows.input);
    if (!to.empty())
      Head(&to[shape.Start(rows, sample, 0, index)], shape.depth, shape.rows, rows.pitch) +=
          gradient;
  };
  const float scale = backward.view().get(ops::kScoreScale);
  const Matrix queries = Rotate(backward, shape, read(shape.queries, head), 1);
  const Matrix keys = Rotate(backward, shape, read(shape.keys, key_head), 1);
  const ops::CachedAttention::Rows results{
      .input = {}, .first = 0, .pitch = shape.heads * shape.depth};
  const ConstHead incoming(&backward.incoming[shape.Start(results, sample, 0, head)], shape.depth,
                           shape.rows, results.pitch);

  Matrix weights = scale * keys.transpose() * queries;  // [key, query]
  Matrix to_scores = read(shape.values, key_head).transpose() * incoming;
  for (int32_t query = 0; query < shape.rows; ++query) {
    constexpr float kNegligible = -40;  // Subnormal numbers would be slow.
    auto seen = weights.col(query).head(query + 1).array();
    seen = (seen - seen.maxCoeff()).max(kNegligible).exp();
    seen /= seen.sum();
    weights.col(query).tail(shape.rows - query - 1).setZero();
    const float level = weights.col(query).dot(to_scores.col(query));
    to_scores.col(query) =
        scale * weights.col(query).array() * (to_scores.col(query).array() - level);
  }
  add(shape.values, key_head, incoming * weights.transpose());
  add(shape.queries, head, Rotate(backward, shape, keys * to_scores, -1));
  add(shape.keys, key_head, Rotate(backward, shape, queries * to_scores.transpose(), -1));
}

}  // namespace

void CachedAttentionGradient(const Backward& backward) {
  const ops::CachedAttention shape = ops::ReadCachedAttention(backward.view());
  for (int32_t sample = 0; sample < shape.batch; ++sample) {
    for (int32_t head = 0; head < shape.heads; ++head) AddHead(backward, shape, sample, head);
  }
}

}  // namespace octavo::training
