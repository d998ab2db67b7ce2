# Sourced by the checks in this folder: moves into a temporary folder, and gives the ways to stop.

WORK=$(mktemp -d)
readonly WORK
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"

skip() { echo "skipped: $*"; exit 77; }
fail() { echo "failed: $*"; exit 1; }
needs() { for tool; do command -v "$tool" >/dev/null || skip "$tool is absent"; done; }
