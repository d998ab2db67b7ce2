# The package is gathered into python/octavo in the build folder, where it can be imported.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A wheel takes nanobind's own library from a package, and so serves every later Python.
set(binding NB_STATIC)
if(SKBUILD_SABI_VERSION)
  set(binding BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_native ${binding} NB_SUPPRESS_WARNINGS jobs.cc native.cc)
target_link_libraries(_native PRIVATE octavo_quantizer)
set(package ${CMAKE_CURRENT_BINARY_DIR}/octavo)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB files CONFIGURE_DEPENDS octavo/*.py octavo/*.pyi octavo/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files)
  configure_file(${file} ${package} COPYONLY)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/octavo ${package}/octavo SYMBOLIC)

if(SKBUILD)
  install(TARGETS _native octavo DESTINATION octavo COMPONENT python)
  install(TARGETS octavo-bench DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
