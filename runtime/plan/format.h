// A model that the converter has prepared ahead of time: a list of calls, ready to run from flash.
//
// The plan is trusted, as it is compiled into the firmware. Positions are bytes from its start.
//
//   Header | steps | inputs, outputs | states | tensor offsets | calls, names and constants
//
// Its list of kernels is followed by the plan's own address, which ties the two together.
//
// Headers name the symbol octavo_plan_format_N. Raise N whenever these structs or a call of the
// small back end change, so that a header and a runtime that do not match fail to link.

#pragma once

#include <cstdint>

#include "runtime/c_api.h"
#include "runtime/plan/memory.h"

#define OCTAVO_PLAN_FORMAT octavo_plan_format_1

// The first kernel of every plan. As a step's kernel it does nothing.
extern "C" OCTAVO_API const octavo_kernel OCTAVO_PLAN_FORMAT;

namespace octavo::plan {

// What octavo_model_create and octavo_interpreter_create keep at the start of their memory.
inline constexpr size_t kModelBytes = 24;
inline constexpr size_t kInterpreterBytes = 16;

struct List {
  uint32_t position;
  uint32_t count;
};

struct Header {
  uint32_t scratch_offset;  // In the arena, which it ends.
  uint32_t arena_bytes;
  List steps;
  List ports[2];  // By Side.
  List states;
  uint32_t offsets;
  uint32_t types;  // The bits of kBuiltTypes that its kernels need.
};

struct Step {
  static constexpr uint16_t kNoNode = UINT16_MAX;

  uint16_t kernel;  // An index into the configuration's list.
  uint16_t node;    // The one that is complete after this step.
  uint32_t call;
  uint32_t result_offset;  // That node's first output, in the arena.
  uint32_t result_bytes;
};

// An input or an output.
struct Port {
  Source data;
  uint32_t name;
  uint32_t bytes;
  List shape;
  float scale;
  int32_t zero_point;
  int32_t type;
  uint32_t unused;
};

// Resetting repeats the `initial` bytes until they fill it.
struct State {
  uint32_t offset;
  uint32_t bytes;
  List initial;
};

static_assert(sizeof(Header) == 48 && sizeof(Step) == 16 && sizeof(Port) == 40);

}  // namespace octavo::plan
