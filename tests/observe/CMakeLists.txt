# Plugins that share nothing with the library but the interface, once for each version. 99 is one
# that Weft does not know.
function(add_test_plugin name version)
  add_library(${name} MODULE ${ARGN})
  target_compile_definitions(${name} PRIVATE VERSION=${version})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/observe)
  add_dependencies(observe_plugins ${name})
endfunction()

add_custom_target(observe_plugins)
foreach(version 2 3 4 5 99)
  add_test_plugin(nccl-tuner-v${version} ${version} tuner.c)
endforeach()
foreach(version 1 2 3 4 5 99)
  add_test_plugin(nccl-profiler-v${version} ${version} profiler.c)
endforeach()
add_test_plugin(nccl-net-both 5 tuner.c profiler.c)

add_executable(observe_menu menu.c)
target_link_libraries(observe_menu PRIVATE unit_cases weft_plan m)
