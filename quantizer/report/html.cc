#include "quantizer/report/html.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/summary.h"
#include "support/display.h"
#include "support/error.h"
#include "support/file.h"

namespace octavo {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1c2430; --soft: #667085; --line: #e2e6ec; --paper: #fff;
  --own: #2b6cb0; --total: #dd6b20; --good: #1a7f4b; --bad: #c53030; --band: #2b6cb022; }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaf0; --soft: #9aa5b5; --line: #303845;
  --paper: #161b22; --own: #63b3ed; --total: #f6ad55; --good: #56d394; --bad: #fc8181; --band: #63b3ed33; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1040px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; } h2 { font-size: 1.1rem; margin-top: 2.2rem; }
.verdict { font-size: 1.15rem; }
.passed { color: var(--good); } .failed { color: var(--bad); } .note, th { color: var(--soft); }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: right; font-weight: normal; }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; min-width: 9rem; }
td + td, th { white-space: nowrap; }
.name { max-width: 17rem; white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
.name:hover, .name:focus { white-space: normal; }
svg { vertical-align: middle; } svg text { fill: var(--soft); font-size: 12px; }
.grid { stroke: var(--line); } .own { fill: var(--own); color: var(--own); }
.total { stroke: var(--total); color: var(--total); fill: none; stroke-width: 2; }
rect.own { opacity: .7; } .band { fill: var(--band); } .outside { fill: var(--bad); }
)";

std::string Escape(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

// The cells are HTML already.
std::string Row(const std::vector<std::string>& cells, const char* tag = "td") {
  std::string row = "<tr>";
  for (const std::string& cell : cells) row += fmt::format("<{0}>{1}</{0}>", tag, cell);
  return row + "</tr>\n";
}

std::string TableOf(const std::vector<std::string>& headings, const std::string& rows) {
  return "<div class=\"scroll\"><table>" + Row(headings, "th") + rows + "</table></div>\n";
}

std::string List(const std::vector<std::string>& items, const char* style = "") {
  std::string list;
  for (const std::string& item : items) list += "<li>" + Escape(item) + "</li>";
  return list.empty() ? "" : fmt::format("<ul class=\"{}\">{}</ul>\n", style, list);
}

std::string Chart(const std::vector<LayerResult>& layers) {
  constexpr double kLeft = 48;
  constexpr double kWidth = 980;
  constexpr double kHeight = 200;
  double top = 40;
  for (const LayerResult& layer : layers) {
    if (layer.own.sqnr_db() < 100) top = std::max(top, 10 * std::ceil(layer.own.sqnr_db() / 10));
  }
  const auto y = [&](double decibels) {
    return 10 + kHeight * (1 - std::clamp(decibels / top, 0.0, 1.0));
  };
  std::string svg =
      R"(<svg viewBox="0 0 1040 236" width="100%" role="img" aria-label="Signal-to-noise ratio by layer">)";
  for (int level = 0; level <= top; level += 10) {
    svg += fmt::format(
        R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="0" y="{3:.1f}">{4} dB</text>)",
        kLeft, kLeft + kWidth, y(level), y(level) + 4, level);
  }
  const double step = kWidth / static_cast<double>(layers.size());
  std::string points;
  for (size_t i = 0; i < layers.size(); ++i) {
    const double middle = kLeft + step * (static_cast<double>(i) + 0.5);
    const double width = std::min(step * 0.6, 40.0);
    const double own = y(layers[i].own.sqnr_db());
    svg += fmt::format(
        R"(<rect class="own" x="{:.1f}" y="{:.1f}" width="{:.2f}" height="{:.1f}"><title>{}</title></rect>)",
        middle - width / 2, own, width, y(0) - own, Escape(layers[i].name));
    if (i % (layers.size() / 30 + 1) == 0)
      svg +=
          fmt::format(R"(<text x="{:.1f}" y="230" text-anchor="middle">{}</text>)", middle, i + 1);
    points += fmt::format("{:.1f},{:.1f} ", middle, y(layers[i].total.sqnr_db()));
  }
  return svg + R"(<polyline class="total" points=")" + points + "\"/></svg>\n";
}

// The chosen range is the middle two thirds.
std::string Histogram(const LayerResult& layer) {
  if (layer.histogram.empty()) return "";
  const auto bins = static_cast<int>(layer.histogram.size());
  const double peak = std::log1p(static_cast<double>(std::ranges::max(layer.histogram)));
  std::string svg = fmt::format(
      R"(<svg width="144" height="28" viewBox="0 0 {} 28" preserveAspectRatio="none" role="img" )"
      R"(aria-label="Histogram"><rect class="band" x="{}" width="{}" height="28"/>)",
      bins, bins / 6, bins * 2 / 3);
  for (int i = 0; i < bins; ++i) {
    if (layer.histogram[i] == 0) continue;
    const double height = 28 * std::log1p(static_cast<double>(layer.histogram[i])) / peak;
    svg +=
        fmt::format(R"(<rect class="{}" x="{}" y="{:.1f}" width=".8" height="{:.1f}"/>)",
                    i < bins / 6 || i >= bins * 5 / 6 ? "outside" : "own", i, 28 - height, height);
  }
  return svg + "</svg>";
}

std::string Summary(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  const auto arena = [](const Model& model) {
    return HumanBytes(static_cast<int64_t>(model.arena_bytes()));
  };
  std::string rows = Row({"Weights", HumanBytes(WeightBytes(*outcome.first)),
                          HumanBytes(WeightBytes(*outcome.second))}) +
                     Row({"Arena", arena(*outcome.first), arena(*outcome.second)});
  if (verification.first_accuracy)
    rows += Row({"Top-1 accuracy", Percent(*verification.first_accuracy),
                 Percent(*verification.second_accuracy)});
  if (verification.agreement && verification.classifies)
    rows += Row({"Top-1 agreement", "", Percent(*verification.agreement)});
  if (const TokenResult* tokens = verification.tokens()) {
    if (const auto& perplexities = tokens->perplexities)
      rows += Row(
          {"Perplexity", fmt::format("{:.5g}", perplexities->first), Perplexity(*perplexities)});
    rows += Row({"KL divergence", "", Divergence(*tokens)}) +
            Row({"Top-1 agreement", "", Percent(tokens->top1_agreement)});
  }
  std::string outputs;
  for (const OutputResult& output : verification.outputs) {
    const Deviation& deviation = output.deviation;
    outputs +=
        Row({Escape(output.name), Name(output.kind), TaskDecibels(output), Decibels(deviation),
             fmt::format("{:.3g}", deviation.max_abs_error()), Fixed(deviation.cosine(), 5)});
  }
  return TableOf({"", "Float", "Quantized"}, rows) + "<h2>Outputs</h2>" +
         TableOf({"Output", "Kind", "For its task, dB", "Signal to noise, dB", "Largest error",
                  "Cosine"},
                 outputs);
}

std::string Widening(const Outcome& outcome) {
  if (!outcome.searched()) return "";
  std::vector<WidenedNode> nodes = outcome.making->search->widened;
  std::ranges::stable_sort(nodes, std::greater(), &WidenedNode::error_share);
  std::string rows;
  for (const auto& [name, precision, share] : nodes)
    rows += Row({Escape(name), Name(precision), Escape(Percent(share))});
  const std::string start =
      "<h2>What was widened</h2><p>" + Escape(DescribeSearch(outcome)) + "</p>";
  if (rows.empty()) return start;
  return start +
         "<p class=\"note\">In int8 the outputs had too much error. These nodes caused the most "
         "for "
         "the time that widening them adds. One that caused little follows its neighbours.</p>" +
         TableOf({"Node", "Now in", "Its share of the error in int8"}, rows);
}

std::string WorstSamples(const std::vector<OutputResult>& outputs) {
  std::string rows;
  for (const OutputResult& output : outputs) {
    for (const auto& [number, deviation, mean_square] : output.worst_samples) {
      rows += Row({Escape(output.name), std::to_string(number),
                   fmt::format("{:.3g}", std::sqrt(mean_square)),
                   fmt::format("{:.3g}", deviation.max_abs_error()), Decibels(deviation)});
    }
  }
  if (rows.empty()) return "";
  return "<h2>Worst samples</h2><p class=\"note\">They count from 0, in the order given. If they "
         "have something in common, add more like them to the calibration samples.</p>" +
         TableOf({"Output", "Sample", "Typical error", "Largest error", "Signal to noise, dB"},
                 rows);
}

std::string Layers(const std::vector<LayerResult>& layers) {
  if (layers.empty()) return "";
  std::string rows;
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerResult& layer = layers[i];
    rows +=
        Row({fmt::format(R"(<div class="name" tabindex="0"><span class="note">{}</span> {}</div>)",
                         i + 1, Escape(layer.name)),
             Escape(layer.op), Name(layer.type), Decibels(layer.total), Decibels(layer.own),
             layer.histogram.empty()
                 ? ""
                 : fmt::format("{:.3g} to {:.3g}", layer.range.min, layer.range.max),
             Histogram(layer), Escape(Percent(layer.clipped))});
  }
  return "<h2>Error by layer</h2><p class=\"note\">Higher is better. <span "
         "class=\"own\">Bars</span> show each layer on exact "
         "inputs; <span class=\"total\">the line</span> includes the error that it inherits. "
         "The numbers are those of the table below.</p>" +
         Chart(layers) +
         "<h2>Layers</h2><p class=\"note\">Histograms count the float values on a logarithmic "
         "scale. The shaded band is the "
         "chosen range, and red values are clipped. Point at a name to see all of it.</p>" +
         TableOf({"Layer", "Operator", "Type", "Total dB", "Own dB", "Range", "Values", "Clipped"},
                 rows);
}

std::string ToHtml(const Outcome& outcome, const std::string& title) {
  const Verification& verification = outcome.verification;
  std::vector<std::string> left;
  if (outcome.making) {
    for (const auto& [name, op, reason] : outcome.making->float_nodes)
      left.push_back(fmt::format("{} ({}): {}", name, op, reason));
  }
  std::vector<std::string> notes = {DescribeDoubt(verification), DescribeWeights(*outcome.second)};
  std::erase(notes, "");
  const char* verdict = verification.passed() ? "passed" : "failed";
  return fmt::format(
             "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
             "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
             "<title>{0} - Octavo</title><style>{1}</style></head><body>\n"
             "<h1>{0} <span class=\"{2}\">{2}</span></h1><p class=\"verdict\">{4}</p>"
             "<p class=\"note\">Verified on {3}.</p>\n",
             Escape(title), kStyle, verdict, Escape(outcome.verified_on),
             Escape(DescribeVerdict(outcome))) +
         List(verification.failures, "failed") + List(outcome.Warnings()) + List(notes) +
         Summary(outcome) + Widening(outcome) + WorstSamples(verification.outputs) +
         "<h2>What to try next</h2>" + List(Advise(outcome)) + Layers(verification.layers) +
         (left.empty() ? "" : "<h2>Left in float</h2>" + List(left)) + "</body></html>\n";
}

}  // namespace

void WriteReport(const Outcome& outcome, const std::string& title,
                 const std::filesystem::path& path) {
  const std::string page = ToHtml(outcome, title);
  WriteFile(path, std::as_bytes(std::span(page)));
}

bool IsReport(std::string_view start) {
  return start.starts_with("<!DOCTYPE html>") &&
         start.find(" - Octavo</title><style>") != std::string_view::npos;
}

}  // namespace octavo
