#include "tools/octavo/arguments.h"

int main(int argc, char** argv) { return octavo::cli::Main(argc, argv); }
