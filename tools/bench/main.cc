// octavo-bench. It uses only the standard library, so that it also builds as one static file.

#include <flatbuffers/flexbuffers.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <stdexcept>

#include "support/display.h"
#include "tools/bench/measure.h"

namespace octavo::bench {
namespace {

constexpr char kUsage[] = R"(Times whole inferences of a model on seeded inputs.
Usage: octavo-bench MODEL [OPTIONS]

  --backend NAME              One of `octavo backends`; the default is auto
  --threads N                 The default is 1
  --seconds S                 How long to run; the default is 1
  --prompt N                  For a decoder: time a prompt of N tokens, and score its last
  --generate N                For a decoder: time N tokens after the prompt, one in each run
  --context N                 Convert a decoder with a cache for N tokens
  --input-shape [NAME=]SHAPE  Convert for another batch or size first, such as 10x96x96x3
  --dim AXIS=MAX              Keep an axis open up to this bound, and time resizing too
  --fix-input NAME=VALUE      Make an input a constant
  --inputs A,B                Cut off what comes before these tensors
  --outputs C,D               Cut off what comes after these tensors
  --signature NAME            Choose among a .tflite file's signatures
  --profile                   Also time each node, and show which back end took it
  --json                      Print one JSON value
  -h, --help                  Show this text
  --version                   Show the version

Examples:
  octavo-bench model.octavo --threads 2 --profile
  octavo-bench decoder.octavo --prompt 128 --generate 128
)";

template <typename T>
T ToNumber(const std::string& flag, const std::string& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= 0 && value < 1e6)) {
    throw std::runtime_error(flag + " takes a number from 0 up, not '" + text + "'");
  }
  return value;
}

Options Parse(const std::vector<std::string>& words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, words[i].find('='));
    const auto value = [&] {
      if (flag != words[i]) return words[i].substr(flag.size() + 1);
      if (++i == words.size()) throw std::runtime_error(flag + " needs a value");
      return words[i];
    };
    if (flag == "--backend") {
      options.backend = value();
    } else if (flag == "--threads") {
      options.threads = ToNumber<int>(flag, value());
    } else if (flag == "--seconds") {
      options.seconds = ToNumber<double>(flag, value());
    } else if (flag == "--prompt" || flag == "--generate") {
      (flag == "--prompt" ? options.prompt : options.generate) = ToNumber<int32_t>(flag, value());
    } else if (flag == "--context") {
      options.context = ToNumber<int32_t>(flag, value());
    } else if (flag == "--input-shape") {
      options.input_shapes.push_back(value());
    } else if (flag == "--dim") {
      options.bounds.push_back(value());
    } else if (flag == "--fix-input") {
      options.fixed_inputs.push_back(value());
    } else if (flag == "--inputs" || flag == "--outputs") {
      (flag == "--inputs" ? options.cut_inputs : options.cut_outputs).push_back(value());
    } else if (flag == "--signature") {
      options.signature = value();
    } else if (words[i] == "--profile" || words[i] == "--json") {
      (flag == "--json" ? options.json : options.profile) = true;
    } else if (flag.starts_with('-') || !options.model.empty()) {
      throw std::runtime_error("unexpected argument '" + words[i] + "'; see --help");
    } else {
      options.model = words[i];
    }
  }
  if (options.model.empty()) throw std::runtime_error("MODEL is required; see --help");
  return options;
}

std::string Hexadecimal(uint64_t value) {
  std::string text(16, '0');
  std::snprintf(text.data(), text.size() + 1, "%016" PRIx64, value);
  return text;
}

void AddNodes(flexbuffers::Builder& builder, const char* key,
              const std::vector<NodeTiming>& nodes) {
  builder.Vector(key, [&] {
    for (const NodeTiming& node : nodes) {
      builder.Map([&] {
        builder.String("name", Printable(node.name));
        builder.String("op", node.op);
        builder.String("backend", node.backend);
        builder.Double("median_us", node.median_us);
        builder.Bool("fused", node.fused);
      });
    }
  });
}

// FlexBuffers print as JSON, and the static build has no other library.
std::string ToJson(const Options& options, const Measurement& result) {
  flexbuffers::Builder builder;
  builder.Map([&] {
    builder.String("backend", result.backend);
    builder.Int("threads", options.threads);
    builder.UInt("runs", result.runs);
    builder.Double("load_us", result.load_us);
    builder.Double("first_us", result.first_us);
    builder.Double("resize_us", result.resize_us);
    builder.Double("min_us", result.min_us);
    builder.Double("median_us", result.median_us);
    builder.Double("p90_us", result.p90_us);
    builder.Double("p99_us", result.p99_us);
    builder.UInt("memory_bytes", result.memory_bytes);
    builder.Int("resident_bytes", result.resident_bytes);
    builder.Int("macs", result.macs);
    builder.String("checksum", Hexadecimal(result.checksum));
    if (options.profile) AddNodes(builder, "nodes", result.nodes);
    if (!options.times_tokens()) return;
    builder.Double("prompt_tokens_per_s", result.prompt_tokens_per_s);
    builder.Double("generated_tokens_per_s", result.generated_tokens_per_s);
    if (options.profile) AddNodes(builder, "token_nodes", result.token_nodes);
  });
  builder.Finish();
  std::string text;
  flexbuffers::GetRoot(builder.GetBuffer())
      .ToString(/*strings_quoted=*/true, /*keys_quoted=*/true, text);
  return text + "\n";
}

std::string ToTable(const std::vector<NodeTiming>& timings) {
  const auto rate = [](int64_t macs, double us) {
    return macs == 0 || us == 0 ? "" : Fixed(2e-3 * static_cast<double>(macs) / us, 0);
  };
  TextTable nodes({"node", "operator", "back end", ">median µs", ">GOP/s"});
  for (const NodeTiming& node : timings) {
    nodes.Add({node.name, node.op, node.backend, node.fused ? "fused" : Fixed(node.median_us, 2),
               rate(node.macs, node.median_us)});
  }
  return nodes.ToString() + "\n";
}

std::string DescribeTokens(const Options& options, const Measurement& result) {
  std::string tables;
  std::string rates;
  const auto add = [&](const std::string& title, std::optional<int32_t> tokens, double rate,
                       const std::vector<NodeTiming>& nodes) {
    if (tokens.value_or(0) == 0) return;
    if (options.profile) tables += title + ", one run:\n" + ToTable(nodes);
    rates += title + " of " + std::to_string(*tokens) + ": " + Fixed(rate, 1) + " tokens/s.\n";
  };
  add("Prompt", options.prompt, result.prompt_tokens_per_s, result.nodes);
  add("Generation", options.generate, result.generated_tokens_per_s, result.token_nodes);
  return tables + rates;
}

std::string ToText(const Options& options, const Measurement& result) {
  std::string text = DescribeTokens(options, result);
  if (options.profile && !options.times_tokens()) text = ToTable(result.nodes);
  return text + "Median " + Fixed(result.median_us, 1) + " µs on " + result.backend + ", " +
         std::to_string(options.threads) + (options.threads == 1 ? " thread" : " threads") +
         " (min " + Fixed(result.min_us, 1) + ", p90 " + Fixed(result.p90_us, 1) + ", p99 " +
         Fixed(result.p99_us, 1) + "; " + std::to_string(result.runs) + " runs).\nLoad " +
         Fixed(result.load_us, 0) + " µs, first run " + Fixed(result.first_us, 1) + " µs, " +
         (result.resize_us > 0 ? "resize " + Fixed(result.resize_us, 1) + " µs, " : "") +
         "memory " + HumanBytes(static_cast<int64_t>(result.memory_bytes)) + ", output checksum " +
         Hexadecimal(result.checksum) + ".\n";
}

std::string Run(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (word == "-h" || word == "--help") return kUsage;
    if (word == "--version") return "octavo-bench " OCTAVO_VERSION "\n";
  }
  const Options options = Parse(words);
  return (options.json ? ToJson : ToText)(options, Measure(options));
}

}  // namespace
}  // namespace octavo::bench

int main(int argc, char** argv) {
  try {
    std::fputs(octavo::bench::Run({argv + 1, argv + argc}).c_str(), stdout);
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("octavo-bench: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "octavo-bench: error: %s\n", octavo::Printable(error.what()).c_str());
  }
  return 2;
}
