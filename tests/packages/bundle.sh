#!/usr/bin/env bash
# bundle.sh BUILD_FOLDER CHECK [ARGUMENT...]: builds firmware from the source bundle, in a temporary
# folder, and compares what it computes under QEMU with `octavo run`.
set -euo pipefail

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
BUILD=$(readlink -f "$1")
readonly HERE BUILD BUNDLE=$BUILD/octavo-runtime EXAMPLE=$HERE/../../examples/fashion_mnist
source "$HERE/common.sh"

# Leaves model.h, two samples in input.bin, and the host's results in expected.bin. The inputs and
# outputs are floats, so the image needs its FPU or the routines that stand in for one.
prepare_model() {
  "$BUILD/bin/octavo" quantize "$EXAMPLE/model.tflite" --calibration "$EXAMPLE/calibration.npy" \
    -o model.octavo >/dev/null
  "$BUILD/bin/octavo" convert model.octavo -o model.h >/dev/null
  python3 -c '
import array
samples = [[(i * step % 256) / 256 for i in range(784)] for step in (3, 7)]
print(*(",".join(map(str, sample)) for sample in samples), sep="\n")
open("input.bin", "wb").write(array.array("f", sum(samples, [])))' >input.csv
  "$BUILD/bin/octavo" run model.octavo --input input.csv --output expected.npy >/dev/null
  tail -c 80 expected.npy >expected.bin
}

# run_on_m4 IMAGE
run_on_m4() {
  timeout 120 qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=0 -kernel "$1"
  cmp output.bin expected.bin
}

check_names() {
  local repeated
  repeated=$(find "$BUNDLE/src" -type f ! -name '*.h' ! -name '*.inc' -printf '%f\n' | sort | uniq -id)
  [[ -z $repeated ]] || fail "several sources are named $repeated"
}

# With none of the flags that the README gives, since some builds cannot add any.
check_cxx17() {
  needs "$1"
  find "$BUNDLE/src" -name '*.cpp' -print0 |
    xargs -0 -n 8 -P 2 "$1" -std=c++17 -Wall -Wextra -Werror -I"$BUNDLE/src" -fsyntax-only
}

# check_core CORE COMPILER [FLAG...]
check_core() {
  needs arm-none-eabi-g++
  if [[ $1 == rv32 ]]; then
    needs riscv64-unknown-elf-gcc qemu-system-riscv32
    riscv64-unknown-elf-gcc --specs=picolibc.specs -E - </dev/null >/dev/null ||
      skip "picolibc is absent"
  else
    needs qemu-system-arm
  fi
  [[ $2 == gcc ]] || needs clang++-19
  prepare_model
  cmake -S "$BUNDLE/example" -B . --toolchain "$1.cmake" -DMODEL="$WORK/model.h" \
    -DFIRMWARE_COMPILER="$2" -DFIRMWARE_FLAGS="-Wall -Wextra -Werror ${*:3}"
  cmake --build . -j2
  timeout 120 cmake --build . --target run
  cmp output.bin expected.bin
}

check_arduino() {
  needs arduino-builder arm-none-eabi-g++ qemu-system-arm
  prepare_model
  mkdir libraries build
  cp -r "$BUNDLE" libraries
  cp -r "$BUNDLE/examples/RunModel" .
  cp model.h RunModel
  arduino-builder -hardware /usr/share/arduino-builder -hardware "$HERE/arduino" -tools /usr/bin \
    -libraries libraries -fqbn test:qemu:m4f -prefs example="$BUNDLE/example" \
    -build-path "$WORK/build" RunModel/RunModel.ino
  run_on_m4 build/firmware
  # The sources must make up for the missing flags. Resizing has products that GCC would fuse.
  arm-none-eabi-objdump -d build/libraries/*/octavo_kernels_cpu_reference_resize.cpp.o >resize.txt
  grep -q vmul resize.txt || fail "found no floating-point code to check"
  if grep vfm resize.txt; then fail "multiplications and additions were fused"; fi
  if arm-none-eabi-nm build/firmware | grep -E 'assert|malloc'; then fail "it links the heap"; fi
}

check_platformio() {
  local python=${OCTAVO_PLATFORMIO_PYTHON:-}
  [[ $python ]] || skip "OCTAVO_PLATFORMIO_PYTHON names no Python with PlatformIO and SCons"
  needs arm-none-eabi-g++ qemu-system-arm
  prepare_model
  export PLATFORMIO_CORE_DIR=$WORK/core PLATFORMIO_SETTING_ENABLE_TELEMETRY=no
  export PLATFORMIO_DISABLE_UPGRADE_CHECK=true

  # PlatformIO would download SCons as a package of its own. This one starts the Python's copy.
  local scons=core/packages/tool-scons version
  version=$("$python" -c 'import platformio.dependencies as d
print(d.get_core_dependencies()["tool-scons"].lstrip("~"))')
  mkdir -p $scons src/boards
  echo 'import SCons.Script; SCons.Script.main()' >$scons/scons.py
  printf '{"name": "tool-scons", "version": "%s"}' "$version" >$scons/package.json
  printf '{"type": "tool", "name": "tool-scons", "version": "%s",
           "spec": {"owner": "platformio", "name": "tool-scons"}}' "$version" >$scons/.piopm

  cp model.h "$BUNDLE"/example/{main.c,board.*} src
  cp "$BUNDLE"/example/boards/{core.h,cortex_m.c,mps2.ld} src/boards
  cat >platformio.ini <<END
[env:m4f]
platform = file://$HERE/platformio
lib_deps = file://$(echo "$BUILD"/octavo-runtime-*.tar.gz)
END
  "$python" -m platformio run --jobs 2
  run_on_m4 .pio/build/m4f/firmware
}

"check_$2" "${@:3}"
