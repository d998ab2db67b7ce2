// Writes all of a graph's nodes as TensorFlow Lite operators, each by its family's exporter.

#pragma once

#include "formats/tflite/model_writer.h"
#include "support/error.h"

namespace octavo::tflite {

struct Refusal {
  Node node;
  // kUnsupported if the runtime only lacks a kernel for these types, weights or scales, and
  // kOpenShape if it could take the node at fixed shapes.
  Error error;
};

// It uses up the nodes of the writer's graph. Gives those that it could not write.
std::vector<Refusal> WriteNodes(ModelWriter& writer);

// Only tries. TensorFlow Lite Micro is tried at the present extents.
std::vector<Refusal> FindRefusals(Graph graph, TfliteRuntime runtime);

}  // namespace octavo::tflite
