// In a file of its own, so that a program with a shorter list links only what it names.

#include "runtime/ops/all.h"

namespace octavo {
namespace ops {
namespace {

constexpr const Operator* kOperators[] = {
#define OCTAVO_OPERATOR(name, constant) &constant,
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
};

}  // namespace
}  // namespace ops

OperatorList AllOperators() { return ops::kOperators; }

}  // namespace octavo
