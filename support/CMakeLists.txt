find_package(fmt REQUIRED GLOBAL)
find_package(ICU REQUIRED COMPONENTS uc GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

octavo_library(octavo_support COLD PUBLIC octavo_hosted fmt::fmt PkgConfig::xxhash PRIVATE ICU::uc)
