find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(tomlplusplus REQUIRED)

# The built-in recipes are ordinary recipe files, compiled in as text.
set(recipes)
foreach(name IN ITEMS int8 int16 dynamic weights int4 symmetric)
  file(READ recipe/${name}.toml text)
  string(APPEND recipes "{\"${name}\", R\"toml(${text})toml\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS recipe/${name}.toml)
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/recipes.inc CONTENT "${recipes}" @ONLY)

octavo_library(octavo_quantizer
  PUBLIC octavo_data octavo_formats
  PRIVATE octavo_schema Eigen3::Eigen nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
octavo_converter(octavo_quantizer NUMERIC PRECOMPILE)
target_precompile_headers(octavo_quantizer PRIVATE <Eigen/Core>)
