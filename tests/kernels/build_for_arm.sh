#!/usr/bin/env bash
# build_for_arm.sh FOLDER GENERATED_INCLUDES: makes FOLDER/run_cases for 64-bit Arm.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$1"
flags=(-std=c++20 -ffp-contract=off -Wno-psabi -ffunction-sections -I"$root" -I"$2" -idirafter /usr/include)
aarch64-linux-gnu-g++ "${flags[@]}" -O1 -c "$root/kernels/cpu/targets/neon.cc" &
tuned=$!
aarch64-linux-gnu-g++ "${flags[@]}" -I"$root/runtime/include" -c \
  "$root"/runtime/{interpreter,model,node,operator,plan_check,planner,prepared_model}.cc \
  "$root"/runtime/{status,strict_math,tensor}.cc "$root"/runtime/{ops,groups}/*.cc \
  "$root"/kernels/cpu/tuned/*.cc "$root/runtime/open/decoder.cc" "$root/hosted/features.cc" \
  "$root/kernels/cpu/reference/sum_arithmetic.cc" "$root/tests/kernels/run_cases.cc"
aarch64-linux-gnu-g++ "${flags[@]}" -c "$root/kernels/cpu/reference/attention.cc" -o operands.o
aarch64-linux-gnu-g++ "${flags[@]}" -c "$root/kernels/cpu/reference/cached_attention.cc" -o advance.o
wait $tuned
aarch64-linux-gnu-g++ -static -Wl,--gc-sections ./*.o -o run_cases
