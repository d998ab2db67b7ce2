#include "quantizer/verify/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/compile/open_shapes.h"
#include "quantizer/verify/moments.h"
#include "quantizer/verify/next_tokens.h"
#include "support/error.h"

namespace octavo {
namespace {

using Scale = Measure::Scale;

constexpr const char* kKindNames[] = {"values", "scores",     "probabilities",
                                      "labels", "embeddings", "next_tokens"};
constexpr double kRare = 0.1;

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

// Masks are huge negative numbers, far from all the other values. Unlike a column that is merely
// large, they are all one number, or stand in a column beside ordinary values.
float FindMaskLevel(const std::vector<Floats>& results, size_t columns) {
  float lowest = 0;
  for (const Floats& sample : results) {
    for (const float value : sample) lowest = value < lowest ? value : lowest;
  }
  const float level = std::max(0.9F * lowest, -1e8F);
  if (level > -900) return -INFINITY;
  std::vector<uint8_t> seen(columns);
  bool one_number = true;
  for (const Floats& sample : results) {
    for (size_t i = 0; i < sample.size(); ++i) {
      const bool masked = sample[i] <= level;
      if (!masked && 32 * std::abs(sample[i]) > -level) return -INFINITY;
      seen[i % columns] |= masked ? 1 : 2;
      one_number = one_number && (!masked || sample[i] == lowest);
    }
  }
  const bool any_left = std::ranges::count(seen, 1) < std::ssize(seen);
  return any_left && (one_number || std::ranges::count(seen, 3) > 0) ? level / 2 : -INFINITY;
}

class Profiler {
 public:
  Profiler(const Model& model, size_t output, const std::vector<Floats>& results,
           const OutputHints& hints)
      : results_(results), hints_(hints), origins_(FindOrigins(model, model.outputs()[output])) {
    const TensorView tensor = ModelDims(model).View(model.outputs()[output]);
    const Shape& shape = tensor.shape;
    const Axis channels = FindChannels(model, model.outputs()[output]);
    Axis axis{static_cast<size_t>(shape.rank() == 0 ? 1 : shape.last())};
    ranks_ = channels.extent == 1 && origin() == Origin::kLayer && axis.extent > 1 &&
             tensor.open_axes == 0 && axis.extent == results[0].size();
    if (channels.stride > 1 && !hints.is_state) axis = channels;
    const bool has_classes = origin() == Origin::kSoftmax || origin() == Origin::kLogSoftmax;
    if (tensor.open_axes != 0) {
      axis = FindFixedColumns(tensor, axis);
    } else if (!has_classes && origin() != Origin::kChoice && !hints.is_state) {
      axis = FindQuantities(shape, results, axis);
    }
    profile_.columns = axis.extent;
    profile_.stride = axis.stride;
    profile_.outer = axis.outer;
    for (Floats& sample : results_) {
      sample = ToRows<float>(axis, sample);
      elements_ += sample.size();
    }
    profile_.mean_elements =
        static_cast<double>(std::max<size_t>(elements_, 1)) / static_cast<double>(results_.size());
    if (origins_.size() > 1) origins_ = ToRows<Origin>(axis, origins_);
    if (origins_.size() > 1 && tensor.open_axes != 0) {  // Only what each row repeats still holds.
      const bool repeats = std::equal(origins_.begin() + static_cast<ptrdiff_t>(axis.extent),
                                      origins_.end(), origins_.begin());
      origins_.resize(repeats ? axis.extent : 0);
      if (!repeats) origins_ = {Origin::kOther};
    }
    profile_.mask_level = FindMaskLevel(results_, profile_.columns);
    rebuilds_input_ = std::ranges::any_of(model.inputs(), [&](TensorId id) {
      return model.tensor(id).shape == shape && shape.elements() > int64_t{kMaxQuantities};
    });
  }

  OutputProfile Run() {
    profile_.kind = hints_.kind ? *hints_.kind : GuessKind();
    switch (profile_.kind) {
      case OutputKind::kValues: AddValues(); break;
      case OutputKind::kScores: AddScores(); break;
      case OutputKind::kProbabilities: AddProbabilities(); break;
      case OutputKind::kLabels: AddLabels(); break;
      case OutputKind::kEmbeddings: Add({""}); break;
      case OutputKind::kNextTokens: break;
    }
    if (hints_.on_noise) {
      profile_.top_tie.reset();
      profile_.threshold.reset();
    }
    return profile_;
  }

 private:
  Origin origin() const { return origins_.size() == 1 ? origins_[0] : Origin::kOther; }
  size_t rows() const { return elements_ / profile_.columns; }

  // Calls visit(sample, column, value on the measure's scale) for each value that counts.
  template <typename Visit>
  void ForEach(const Measure& measure, const Visit& visit) const {
    for (size_t sample = 0; sample < results_.size(); ++sample) {
      const Floats& values = results_[sample];
      for (size_t i = 0, column = 0; i < values.size(); ++i) {
        if (std::isfinite(values[i]) && !profile_.IsMasked(values[i]) && Covers(measure.covers, i))
          visit(sample, column, measure.Value(values[i], column));
        if (++column == profile_.columns) column = 0;
      }
    }
  }

  std::vector<Moments> ByColumn(const Measure& measure = {""}) const {
    std::vector<Moments> columns(profile_.columns);
    ForEach(measure, [&](size_t, size_t column, double value) { columns[column].Add(value); });
    return columns;
  }

  std::vector<std::vector<size_t>> ColumnsByUnit() const {
    if (hints_.is_state || origin() == Origin::kRecurrent) return {};
    std::vector<double> deviations;
    for (const Moments& column : ByColumn()) deviations.push_back(std::sqrt(column.variance()));
    return GroupByUnit(deviations, rows());
  }

  // As a detector's logits are.
  bool HasRarePositives() const {
    Moments positive;
    ForEach({""}, [&](size_t, size_t, double value) { positive.Add(value > 0 ? 1 : 0); });
    return positive.mean > 0 && positive.mean < kRare;
  }

  // Their spreads may differ from class to class, but a logistic has no use for very wide ones.
  bool CouldBeLogits() const {
    constexpr double kWidest = 50;
    return std::ranges::all_of(
        ByColumn(), [](const Moments& column) { return column.variance() < kWidest * kWidest; });
  }

  // A classifier that was trained class by class has rare positives too, but one in most rows.
  // Independent events cannot have that.
  bool PicksOneClass() const {
    size_t with_one = 0;
    for (const Floats& sample : results_) {
      for (size_t at = 0; at < sample.size(); at += profile_.columns) {
        const auto row = std::span(sample).subspan(at, profile_.columns);
        with_one += std::ranges::count_if(row, [](float value) { return value > 0; }) == 1 ? 1 : 0;
      }
    }
    return 2 * with_one > rows();
  }

  bool TopColumnVaries() const {
    std::optional<ptrdiff_t> first;
    for (const Floats& sample : results_) {
      for (size_t at = 0; at < sample.size(); at += profile_.columns) {
        const auto row = std::span(sample).subspan(at, profile_.columns);
        const ptrdiff_t top = std::ranges::max_element(row) - row.begin();
        if (first && top != *first) return true;
        first = top;
      }
    }
    return false;
  }

  OutputKind GuessKind() const {
    constexpr size_t kShortestEmbedding = 16;
    if (origin() == Origin::kChoice) return OutputKind::kLabels;
    if (hints_.is_state) return OutputKind::kValues;
    if (origin() == Origin::kSoftmax || origin() == Origin::kLogSoftmax ||
        origin() == Origin::kLogistic)
      return OutputKind::kProbabilities;
    if (origin() == Origin::kFeatures && profile_.columns >= kShortestEmbedding)
      return OutputKind::kEmbeddings;
    if (origin() != Origin::kLayer || rebuilds_input_) return OutputKind::kValues;
    const bool scores = ColumnsByUnit().empty() ? HasRarePositives() || TopColumnVaries()
                                                : HasRarePositives() && CouldBeLogits();
    return scores ? OutputKind::kScores : OutputKind::kValues;
  }

  // The spread is about each column's mean, but at least `overall_share` of that about the mean of
  // all. Where nothing varies in a column the latter serves, or else the power about zero.
  void Add(Measure measure, double overall_share = 0) {
    if (hints_.on_noise && measure.scale > Scale::kExponential) return;
    if (hints_.on_noise) overall_share = 1;
    const auto samples = static_cast<double>(results_.size());
    for (const Moments& column : ByColumn(measure)) {
      measure.spread += column.variance() * column.count / samples;
      measure.means.push_back(column.mean);
      measure.corrections.push_back(column.count / std::max(column.count - 1, 1.0));
    }
    if (measure.spread == 0 || hints_.on_noise || measure.scale != Scale::kLinear ||
        profile_.kind == OutputKind::kProbabilities || profile_.threshold)
      measure.means.clear();
    Moments all;
    ForEach(measure, [&](size_t, size_t, double value) { all.Add(value); });
    const double per_sample = all.count / samples;
    measure.spread = std::max(measure.spread, overall_share * all.variance() * per_sample);
    if (measure.spread == 0) measure.spread = all.variance() * per_sample;
    if (measure.spread == 0) measure.spread = all.mean * all.mean * per_sample;
    // So that 20 dB is an error of a tenth in the odds, however widely they range.
    if (measure.scale == Scale::kLogOdds) measure.spread = std::min(measure.spread, per_sample);
    profile_.measures.push_back(std::move(measure));
  }

  void AddValues() {
    std::vector<bool> probabilities;
    for (const Origin own : origins_)
      probabilities.push_back(own == Origin::kLogistic || own == Origin::kSoftmax);
    if (origins_.size() > 1 && std::ranges::count(probabilities, true) > 0 && !hints_.is_state) {
      profile_.threshold = {0.5F, 0.025F, probabilities};  // As beside boxes in pixels.
      Add({"in its probabilities", Scale::kLinear, probabilities});
      probabilities.flip();
      if (std::ranges::count(probabilities, true) > 0) Add({"", Scale::kLinear, probabilities});
      return;
    }
    const std::vector<std::vector<size_t>> groups = ColumnsByUnit();
    if (groups.empty()) return Add({""});
    AddColumns(groups);
  }

  void AddColumns(const std::vector<std::vector<size_t>>& groups) {
    std::vector<bool> rest(profile_.columns, true);
    for (const std::vector<size_t>& group : groups) {
      std::vector<bool> covers(profile_.columns);
      for (const size_t column : group) {
        covers[column] = true;
        rest[column] = false;
      }
      Add({fmt::format("in column {}{}", group[0],
                       group.size() > 1 ? fmt::format(" and {} like it", group.size() - 1) : ""),
           Scale::kLinear, covers});
    }
    const std::vector<Moments> columns = ByColumn();
    for (size_t column = 0; column < rest.size(); ++column)
      rest[column] = rest[column] && columns[column].mean != 0;
    if (std::ranges::count(rest, true) > 0) Add({"in its constant columns", Scale::kLinear, rest});
  }

  // What the items of a list have in common does not change their order.
  void AddRanks() {
    std::vector<Moments> lists(results_.size());
    ForEach({""}, [&](size_t sample, size_t, double value) { lists[sample].Add(value); });
    Measure measure{.name = "within each list", .centred = true};
    for (const Moments& list : lists)
      measure.spread += list.squares / static_cast<double>(lists.size());
    if (measure.spread > 0) profile_.measures.push_back(std::move(measure));
  }

  void AddScores() {
    Add({""});
    const bool detects = HasRarePositives() && !PicksOneClass();
    if (ranks_ && !detects && !hints_.on_noise) AddRanks();
    const double deviation = std::sqrt(profile_.measures.back().spread / profile_.mean_elements);
    if (profile_.columns > 1) profile_.top_tie = static_cast<float>(0.2 * deviation);
    if (detects) Add({"in its highest scores", Scale::kLogistic});
    if (detects || profile_.columns == 1) profile_.threshold = {0, 0.1F};
    // They may yet be mostly negative quantities, so a guess at the kind must not hide a column.
    if (const auto groups = ColumnsByUnit(); !groups.empty() && !hints_.kind) AddColumns(groups);
  }

  // Empty unless, in nearly every sample, each probability or each one's complement is small.
  std::optional<Measure> FindSmallProbabilities() const {
    Measure measure{"in log-odds", Scale::kLogOdds};
    for (const Moments& column : ByColumn()) measure.complemented.push_back(column.mean > 0.5);
    std::vector<double> peaks(results_.size());
    ForEach({""}, [&](size_t sample, size_t column, double value) {
      peaks[sample] = std::max(peaks[sample], measure.complemented[column] ? 1 - value : value);
    });
    std::ranges::sort(peaks);
    if (peaks[peaks.size() * 9 / 10] >= kRare) return {};
    measure.floor = std::max(peaks[peaks.size() / 2] / 100, 1e-5);
    return measure;
  }

  void AddProbabilities() {
    const bool logarithms = origin() == Origin::kLogSoftmax;
    const bool one_of_many = profile_.columns > 1 && origin() != Origin::kLogistic;
    // Samples that are all of one class still have the spread between the classes.
    Add({"", logarithms ? Scale::kExponential : Scale::kLinear}, one_of_many ? 0.1 : 0);
    if (one_of_many) {
      profile_.top_tie = logarithms ? 0.2F : 0.1F;
    } else if (!logarithms) {
      profile_.threshold = {0.5F, 0.025F};
    }
    if (logarithms || (one_of_many && profile_.columns > 2)) return;
    if (const std::optional<Measure> small = FindSmallProbabilities()) Add(*small);
  }

  void AddLabels() {
    std::map<double, size_t> counts;
    ForEach({""}, [&](size_t, size_t, double value) { ++counts[value]; });
    const auto usual =
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    if (usual != counts.end()) profile_.usual_label = static_cast<float>(usual->first);
  }

  std::vector<Floats> results_;  // In rows.
  size_t elements_ = 0;          // In all of them.
  const OutputHints& hints_;
  std::vector<Origin> origins_;
  bool rebuilds_input_ = false;  // As an autoencoder does.
  bool ranks_ = false;           // One set of weights scores each item of a list.
  OutputProfile profile_;
};

}  // namespace

const char* Name(OutputKind kind) { return kKindNames[static_cast<int>(kind)]; }

OutputKind ParseOutputKind(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name == "indices" ? "labels" : name);
  if (found == std::end(kKindNames))
    throw Error("'{}' is no kind of output; expected one of {}", name, fmt::join(kKindNames, ", "));
  return static_cast<OutputKind>(found - std::begin(kKindNames));
}

double Measure::Value(float value, size_t column) const {
  switch (scale) {
    case Scale::kLinear: return value;
    case Scale::kExponential: return std::exp(std::min(value, 1.0F));
    case Scale::kLogistic: return Logistic(value);
    case Scale::kLogOdds: break;
  }
  const double small = std::clamp(complemented[column] ? 1.0 - value : value, floor, 1 - floor);
  return std::log(small / (1 - small));
}

double Measure::Slope(float value, size_t column) const {
  const double y = Value(value, column);
  switch (scale) {
    case Scale::kLinear: return 1;
    case Scale::kExponential: return y;
    case Scale::kLogistic: return y * (1 - y);
    case Scale::kLogOdds: break;
  }
  return 1 / (Logistic(y) * Logistic(-y));
}

Floats OutputProfile::ErrorWeights(std::span<const float> expected) const {
  if (kind == OutputKind::kNextTokens) {
    Floats roots = RootProbabilities(expected, columns);
    const float share =
        std::sqrt(static_cast<float>(columns) / static_cast<float>(2 * roots.size()));
    for (float& root : roots) root *= share;
    return roots;
  }
  Floats weights(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (IsMasked(expected[i]) || !std::isfinite(expected[i])) continue;
    const size_t place = PlaceInRows(axis().Within(expected.size()), i);
    double square = 0;
    for (const Measure& measure : measures) {
      if (Covers(measure.covers, place) && measure.spread > 0)
        square += std::pow(measure.Slope(expected[i], place % columns), 2) / measure.spread;
    }
    weights[i] = static_cast<float>(std::sqrt(square));
  }
  return weights;
}

OutputProfile ProfileOutput(const Model& model, size_t output, const std::vector<Floats>& results,
                            const OutputHints& hints) {
  if (hints.kind == OutputKind::kNextTokens) {
    const TensorView scores = ModelDims(model).View(model.outputs()[output]);
    const int rank = scores.shape.rank();
    if (rank == 0 || scores.shape.last() < 2 || scores.open_axes >> (rank - 1) != 0)
      throw Error("output '{}' has no rows of scores, so it gives no next tokens", scores.name);
    return {.kind = OutputKind::kNextTokens, .columns = static_cast<size_t>(scores.shape.last())};
  }
  return Profiler(model, output, results, hints).Run();
}

}  // namespace octavo
