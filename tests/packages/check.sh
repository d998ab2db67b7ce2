#!/usr/bin/env bash
# check.sh CHECK BUILD_FOLDER: uses Octavo as one kind of user would, in a temporary folder.
set -euo pipefail

ROOT=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD=$(readlink -f "$2")
readonly ROOT BUILD EXAMPLE=$ROOT/examples/fashion_mnist
source "$ROOT/tests/packages/common.sh"

# documented LANGUAGE N: the Nth block of that language in docs/embedding.md.
documented() {
  awk -v fence="\`\`\`$1" -v n="$2" \
    '/^```$/ { on = 0 } on { print } $0 == fence && ++seen == n { on = 1 }' "$ROOT/docs/embedding.md"
}

# main_job BIN_FOLDER: leaves model.octavo.
main_job() {
  "$1/octavo" quantize "$EXAMPLE/model.tflite" --calibration "$EXAMPLE/calibration.npy" -o model.octavo
  "$1/octavo" verify "$EXAMPLE/model.tflite" model.octavo --data "$EXAMPLE/calibration.npy"
  "$1/octavo-bench" model.octavo --seconds 0.05
}

# The documented programs classify a black image, and must agree with `octavo run`.
classifies() {
  local printed expected
  python3 -c 'print(*[0] * 784, sep=",")' >black.csv
  "$BUILD/bin/octavo" run model.octavo --input black.csv --output scores.npz
  expected=$(python3 -c '
import array, zipfile
scores = array.array("f", zipfile.ZipFile("scores.npz").read("output_0.npy")[-40:])
print("class", scores.index(max(scores)))')
  printed=$("$@")
  [[ $printed == "$expected" ]] || fail "$* printed '$printed', expected '$expected'"
}

# A repository of the working tree as it is now, at $WORK/octavo.git.
snapshot() {
  needs git
  git -C "$ROOT" rev-parse 2>/dev/null || skip "this is not a git checkout"
  git init -q -b main octavo.git
  git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
    tar -C "$ROOT" --null --ignore-failed-read -T - -cf - | tar -C octavo.git -xf -
  git -C octavo.git add -A
  git -C octavo.git -c user.name=test -c user.email=test@example.invalid commit -qm Snapshot
}

check_install() {
  needs cc pkg-config
  cmake --install "$BUILD" --prefix "$WORK/first" >/dev/null
  mv first prefix  # An install may be moved.
  main_job prefix/bin
  prefix/bin/octavo convert model.octavo -o model.h
  local library
  library=$(dirname "$(find "$WORK/prefix" -name liboctavo.so)")
  if nm -D --defined-only "$library/liboctavo.so" | grep -v ' octavo_'; then
    fail "the library exports more than the C interface"
  fi

  documented c 1 >classify.c
  documented c 2 >embedded.c
  documented cpp 1 >classify.cc
  for name in classify embedded; do
    # shellcheck disable=SC2046  # The flags are meant to split.
    cc -std=c11 -Wall -Wextra -Werror $name.c -o $name \
      $(PKG_CONFIG_PATH=$library/pkgconfig pkg-config --cflags --libs octavo)
    LD_LIBRARY_PATH=$library classifies ./$name
  done
  documented cmake 1 >CMakeLists.txt
  cmake -S . -B build -DCMAKE_PREFIX_PATH="$WORK/prefix" -DCMAKE_CXX_FLAGS="-Wall -Wextra -Werror"
  cmake --build build
  classifies build/classify
  test -f prefix/share/octavo/octavo-runtime/example/main.c
}

check_deb() {
  needs dpkg-deb dpkg-shlibdeps file
  cpack --config "$BUILD/CPackConfig.cmake" -B .
  dpkg-deb --extract octavo_*.deb root
  main_job root/usr/bin
  # Each library that a file needs directly must be in a package that ours depends on.
  local depends file needed owner
  depends=$(dpkg-deb --field octavo_*.deb Depends)
  echo "Depends: $depends"
  for file in root/usr/bin/* $(find root -name liboctavo.so); do
    for needed in $(objdump -p "$file" | awk '$1 == "NEEDED" { print $2 }'); do
      owner=$(dpkg-query --search "*/$(cc -print-multiarch)/$needed" | sed -n '1s/:.*//p')
      [[ ", $depends," == *", $owner"[\ ,]* ]] || fail "$file needs $needed from $owner"
    done
  done
}

checksum() { "$@" model.octavo --seconds 0.01 --json | grep -o '"checksum": "[^"]*"'; }

# same_checksum COMMAND...: that of an integer model is the same on every processor.
same_checksum() {
  "$BUILD/bin/octavo" quantize "$EXAMPLE/model.tflite" --calibration "$EXAMPLE/calibration.npy" \
    --io int8 -o model.octavo
  local expected found
  expected=$(checksum "$BUILD/bin/octavo-bench" --backend reference)
  found=$(checksum "$@")
  [[ $found == "$expected" ]] || fail "$found, expected $expected"
  if objdump -p "${@: -1}" | grep NEEDED; then fail "it is not static"; fi
}

check_static_bench() {
  cmake --build "$BUILD" --target octavo-bench-static
  same_checksum "$BUILD/bin/octavo-bench-static"
}

check_arm_bench() {
  needs aarch64-linux-gnu-g++ qemu-aarch64
  cmake -S "$ROOT" -B build --toolchain cmake/aarch64-linux-gnu.cmake -DOCTAVO_TOOLS=OFF
  cmake --build build -j2 --target octavo-bench-static
  same_checksum qemu-aarch64 build/bin/octavo-bench-static
}

# Recipe dynamic has float steps, whose bits depend on the C library's fmaf.
check_windows() {
  needs x86_64-w64-mingw32-g++-posix wine
  export WINEPREFIX=$WORK/wine WINEDEBUG=-all
  cmake -S "$ROOT" -B build --toolchain cmake/x86_64-w64-mingw32.cmake -DOCTAVO_TOOLS=OFF
  cmake --build build -j2 --target octavo_api octavo-bench-static
  local recipe backend expected
  for recipe in int8 int16 dynamic; do
    "$BUILD/bin/octavo" quantize "$EXAMPLE/model.tflite" --calibration "$EXAMPLE/calibration.npy" \
      --recipe $recipe -o model.octavo
    expected=$(checksum "$BUILD/bin/octavo-bench")
    for backend in reference gemmlowp auto; do
      [[ $(checksum wine build/bin/octavo-bench-static.exe --backend $backend --threads 2) == "$expected" ]] ||
        fail "$backend differs under $recipe"
    done
  done

  if x86_64-w64-mingw32-objdump -p build/bin/liboctavo.dll | grep -E '^\s+\[ *[0-9]+\] \w+$' |
    grep -v ' octavo_'; then
    fail "the library exports more than the C interface"
  fi
  documented cpp 1 >classify.cc
  x86_64-w64-mingw32-g++-posix -std=c++20 -Wall -Wextra -Werror -static -I"$ROOT/runtime/include" \
    classify.cc build/bin/liboctavo.dll -o build/bin/classify.exe
  in_wine() { wine "$@" | tr -d '\r'; }
  classifies in_wine build/bin/classify.exe
  wineserver --wait
}

check_fetch_configure() {
  snapshot
  documented cpp 1 >classify.cc
  documented cmake 2 >CMakeLists.txt
  cmake -S . -B build -DOCTAVO_URL="file://$WORK/octavo.git" \
    -DCMAKE_DISABLE_FIND_PACKAGE_{CLI11,fmt,tomlplusplus,nlohmann_json,PkgConfig,Protobuf,doctest}=ON
}

check_fetch_build() {
  check_fetch_configure
  cmake --build build -j2
  main_job "$BUILD/bin"
  classifies build/classify
}

# In a Debian that has nothing but Python.
check_wheel() {
  needs debootstrap unshare
  ((EUID == 0)) || skip "making a bare system takes root"
  "$ROOT/dev" wheel
  [[ $(echo "$ROOT"/build/wheel/*) == *-abi3-manylinux*.whl ]] || fail "the wheel is not portable"
  debootstrap --variant=minbase --include=python3-venv bookworm bare >/dev/null
  "$ROOT/build/venv/wheel/bin/python" -m pip download --quiet -d bare/wheels "$ROOT"/build/wheel/*
  mkdir bare/source
  tar -C "$ROOT" -c docs examples tests/python tests/released | tar -C bare/source -x
  # A program finds the libraries beside it through /proc.
  unshare --mount --pid --fork --mount-proc --root=bare sh -ec '
    python3 -m venv /venv
    /venv/bin/pip install --quiet --no-index --find-links /wheels octavo
    cd /source/examples/fashion_mnist
    /venv/bin/octavo quantize model.tflite --calibration calibration.npy -o /model.octavo
    /venv/bin/octavo-bench /model.octavo --seconds 0.05
    /venv/bin/python -B /source/tests/python/api_test.py'
}

check_pip_git() {
  snapshot
  python3 -m venv venv
  venv/bin/pip install --quiet "git+file://$WORK/octavo.git"
  main_job venv/bin
  venv/bin/python -B "$ROOT/tests/python/api_test.py"
}

check_no_python() { skip "configured without OCTAVO_PYTHON"; }

"check_$1"
