#include "tools/octavo/arguments.h"

#include <CLI/CLI.hpp>

#include "support/display.h"
#include "support/text.h"
#include "tools/octavo/commands.h"

namespace octavo::cli {
namespace {

// Adds groups of options to one command.
class Command {
 public:
  Command(CLI::App& program, Arguments& arguments, const char* name, int (*run)(const Arguments&),
          const char* summary, const char* example)
      : app_(*program.add_subcommand(name, summary)), to_(arguments) {
    app_.footer(std::string("Example:\n  octavo ") + name + " " + example);
    app_.callback([&arguments, run] { arguments.command = run; });
  }

  template <typename T>
  Command& Option(const char* names, T& value, const char* type, const char* help,
                  bool required = false) {
    app_.add_option(names, value, help)
        ->type_name(type)
        ->required(required)
        ->check([](const std::string& text) { return text.empty() ? "its value is empty" : ""; })
        ->allow_extra_args(false);
    return *this;
  }
  Command& Flag(const char* name, bool& value, const char* help) {
    app_.add_flag(name, value, help);
    return *this;
  }

  Command& Model(const char* name = "MODEL") {
    return Option(name, to_.model, "", "An .octavo, .tflite or .onnx file", true)
        .Option("--input-shape", to_.input_shapes, "[NAME=]1x96x96x3",
                "Convert for another batch or size; repeat for more inputs")
        .Option("--dim", to_.bounds, "AXIS=MAX", "Keep an axis open, and store its bound")
        .Option("--context", to_.context, "TOKENS",
                "A decoder's cache holds this many; 0 leaves the model without one")
        .Option("--fix-input", to_.fixed_inputs, "NAME=VALUE", "Make an input a constant")
        .Option("--inputs", to_.cut_inputs, "A,B", "Cut off what comes before these tensors")
        .Option("--outputs", to_.cut_outputs, "C,D", "Cut off what comes after these tensors")
        .Option("--signature", to_.signature, "NAME", "Choose among a .tflite file's signatures");
  }
  Command& Output(const char* help) {
    return Option("-o,--output", to_.output, "FILE", help, true).Force();
  }
  Command& Target() {
    Option("--target", to_.target, "CORE",
           "Prepare for a microcontroller, such as cortex-m4, cortex-m55 or rv32, or for "
           "tflite-micro");
    app_.add_option(
            "--arena-limit", to_.arena_limit,
            "With --target: run layers in patches to fit this, such as 32000, 32kB or 32KiB")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->transform([](const std::string& text) {
          if (text.find_first_of("-.") == std::string::npos) return text;
          throw CLI::ValidationError("expected a whole number of bytes, kB or KiB, not " + text);
        })
        ->type_name("BYTES");
    return *this;
  }
  Command& Force() {
    return Flag("--force", to_.force,
                "Replace a file that Octavo did not write, or a read-only one");
  }
  Command& Json() { return Flag("--json", to_.json, "Print one JSON value"); }

  Command& Recipe(
      const char* help =
          "int8 (the default), int16, dynamic, weights, int4, symmetric, auto, or a TOML file") {
    return Option("--recipe", to_.recipe, "NAME|FILE", help)
        .Option("--set", to_.overrides, "KEY=VALUE",
                "Override a key of the recipe; repeat for more")
        .Option("--io", to_.io, "TYPE",
                "The type of inputs and outputs: float (the default), int8, uint8 or int16");
  }

  Command& Running() {
    return Option("--backend", to_.backend, "NAME", "One of `octavo backends`; the default is auto")
        .Feeding();
  }

  Command& Feeding() {
    return Option("--threads", to_.threads, "N",
                  "Threads to use; the results are the same for any number")
        .Flag("--stream", to_.stream, "Carry state over from each sample to the next")
        .Option("--state-link", to_.state_links, "OUTPUT=INPUT",
                "In a stream, feed an output back as an input")
        .Option("--integers", to_.integers, "MEANING",
                "Data of a quantized input's own type: stored integers, or real values")
        .Reading();
  }

  Command& Reading() {
    auto& steps = to_.preprocessing;
    return Option("--header", to_.header, "yes|no",
                  "Tables: whether a first row of numbers names the columns")
        .Option("--sample-rate", steps["sample-rate"], "HZ", "Sounds: resample to this rate")
        .Option("--resize", steps["resize"], "MODE",
                "Images: stretch (the default), cover (keep the aspect) or none")
        .Option("--crop", steps["crop"], "SHARE",
                "Images: keep this much of the middle, such as 0.875")
        .Option("--scale", steps["scale"], "X",
                "Images: multiply values of 0 to 255 by this, such as 1/255")
        .Option("--mean", steps["mean"], "X[,X,X]", "Images: then subtract this")
        .Option("--std", steps["std"], "X[,X,X]", "Images: then divide by this")
        .Option("--channels", steps["channels"], "ORDER", "Images: rgb (the default) or bgr");
  }

  Command& Verifying() {
    return Option("--labels", to_.labels, "DATA",
                  "Class indices, one-hot rows, or a folder with a subfolder for each class")
        .Option("--min-sqnr", to_.min_sqnr, "DB",
                "Fail if an output is below this; with no limit, each must be fit for its kind")
        .Option("--max-error", to_.max_error, "X", "Fail if an output value is off by more")
        .Option("--max-accuracy-drop", to_.max_accuracy_drop, "POINTS",
                "Fail if top-1 accuracy drops by more")
        .Option("--output-kind", to_.output_kinds, "[NAME=]KIND",
                "Judge an output as values, scores, probabilities, labels, embeddings or "
                "next_tokens")
        .Option("--report", to_.report, "FILE.html", "Write a page with charts and advice")
        .Running()
        .Json();
  }

 private:
  CLI::App& app_;
  Arguments& to_;
};

void AddCommands(CLI::App& program, Arguments& to) {
  constexpr const char* kModelOutput =
      "Where to write the model: .octavo, .tflite, .onnx or a C header .h";
  constexpr const char* kAllowFloat = "Let auto use float nodes even with integer --io";
  Command(program, to, "quantize", QuantizeCommand,
          "Quantize a float model, then verify it by running both",
          "model.tflite --calibration samples.npy -o model.octavo")
      .Model()
      .Target()
      .Output(kModelOutput)
      .Option("--calibration", to.calibration, "DATA",
              "Samples to find ranges on: arrays, images, sounds, tables or a folder")
      .Option("--statistics", to.statistics, "FILE",
              "Take ranges from `octavo calibrate`; repeat to merge files")
      .Option("--data", to.data, "DATA",
              "Samples to verify on, in place of some calibration samples")
      .Recipe("auto (the default), int8, int16, dynamic, weights, int4, symmetric, or a TOML file")
      .Flag("--allow-float", to.allow_float, kAllowFloat)
      .Flag("--dump-passes", to.dump_passes, "Print the graph to standard error after each pass")
      .Verifying();
  Command(program, to, "finetune", FineTuneCommand,
          "Quantize, train under quantization, then verify",
          "model.tflite --data samples.npy --recipe int4 -o model.octavo")
      .Model()
      .Target()
      .Output(kModelOutput)
      .Option("--data", to.calibration, "DATA",
              "Samples to calibrate and train on; an eighth is set aside", true)
      .Recipe()
      .Flag("--allow-float", to.allow_float, kAllowFloat)
      .Option("--epochs", to.epochs, "N", "Passes over the samples; the default is 30")
      .Option("--learning-rate", to.learning_rate, "STEPS",
              "How far a weight may move in one update; the default is 0.02")
      .Option("--seed", to.seed, "N", "For the order and blending of samples")
      .Option("--checkpoint", to.checkpoint, "FILE",
              "Where to save progress and resume from; the default is OUT.checkpoint")
      .Verifying();
  Command(program, to, "verify", VerifyCommand, "Run two models on the same data and compare them",
          "model.tflite model.octavo --data test.npy --labels labels.npy")
      .Model("FLOAT")
      .Option("QUANTIZED", to.second_model, "", "The model to judge", true)
      .Option("--data", to.data, "DATA", "Samples for the first model's inputs", true)
      .Force()
      .Verifying();
  Command(program, to, "calibrate", CalibrateCommand,
          "Save range statistics for `octavo quantize --statistics`",
          "model.tflite --calibration part1.npy -o part1.stats")
      .Model()
      .Output("Where to write the statistics")
      .Option("--calibration,--data", to.calibration, "DATA", "The samples", true)
      .Recipe()
      .Feeding();
  Command(program, to, "run", RunCommand, "Run a model and save its outputs",
          "model.octavo --input samples.npy --output results.npz")
      .Model()
      .Option("--input", to.data, "DATA", "The samples", true)
      .Output("An .npz file, an .npy file for a lone output, or FOLDER/ for a file for each sample")
      .Flag("--dequantize", to.dequantize, "Write real values in place of stored integers")
      .Running();
  Command(program, to, "convert", ConvertCommand, "Write a model in another format",
          "model.octavo -o model.h")
      .Model()
      .Option("--fake-quant", to.fake_quant_bits, "BITS",
              "Stay in float, but round the operands of each product to 2 to 16 bits")
      .Option("--calibration", to.calibration, "DATA",
              "Samples to find ranges on, for --fake-quant")
      .Reading()
      .Target()
      .Output(kModelOutput);
  Command(program, to, "inspect", InspectCommand,
          "Show a model's inputs, outputs, nodes and memory", "model.octavo")
      .Model()
      .Target()
      .Json();
  Command(program, to, "recipe", RecipeCommand,
          "Print a built-in recipe, or the one that made a model", "int16 > my.toml")
      .Option("NAME", to.model, "", "A recipe's name or a model; leave it out for a list");
  Command(program, to, "operators", OperatorsCommand, "List the operators, as a Markdown table",
          "");
  Command(program, to, "backends", BackendsCommand,
          "List the back ends, and why one is unavailable", "--json")
      .Json();
}

// For the first word that nothing took, which is the likely cause of any other complaint.
std::string DescribeStrayWord(const CLI::App& program, const std::string& word) {
  const auto commands = program.get_subcommands();
  std::vector<std::string> names;
  if (!word.starts_with('-')) {
    if (!commands.empty())
      return "unexpected '" + word + "'; a flag takes one value, so pass many files as a folder";
    for (const CLI::App* command : program.get_subcommands({}))
      names.push_back(command->get_name());
  } else {
    for (const CLI::Option* option : (commands.empty() ? program : *commands[0]).get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
  }
  const std::vector<std::string_view> choices(names.begin(), names.end());
  const std::string typed = word.substr(0, word.find('='));
  return std::string(word.starts_with('-') ? "unknown flag '" : "unknown command '") + typed +
         "'; the nearest is '" + std::string(Nearest(typed, choices)) + "'";
}

}  // namespace

std::optional<int> Parse(int count, const char* const* words, Arguments& arguments) {
  CLI::App program("Octavo quantizes neural networks, verifies them, and runs them.", "octavo");
  program.set_version_flag("--version", "octavo " OCTAVO_VERSION);
  program.footer(
      "Example:\n  octavo quantize model.tflite --calibration samples.npy -o model.octavo\n\n"
      "Exit status: 0 success, 1 verification failed, 2 bad input or usage.");
  program.require_subcommand(0, 1);
  program.failure_message([&program](const CLI::App*, const CLI::Error& error) {
    std::vector<std::string> stray = program.remaining(/*recurse=*/true);
    std::erase(stray, "--");
    return "octavo: error: " +
           Printable(stray.empty() ? error.what() : DescribeStrayWord(program, stray[0])) +
           "\nRun with --help to see the options.\n";
  });
  AddCommands(program, arguments);
  try {
    program.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? kSuccess : kBadInput;
  }
  if (arguments.command != nullptr) return {};
  std::cerr << program.help();
  return kBadInput;
}

}  // namespace octavo::cli
