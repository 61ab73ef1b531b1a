# The test plugin, once for each version that may be its newest.
foreach(version 8 9 10 11)
  set(name nccl-net-test${version})
  if(version EQUAL 11)
    set(name nccl-net-test)
  endif()
  add_library(${name} MODULE gpu_memory.c plugin_tables.c plugin_wire.c)
  target_compile_definitions(${name} PRIVATE NEWEST=${version})
  list(APPEND modules ${name})
endforeach()

if(WEFT_HAVE_LIBFABRIC)
  add_library(fussy_fabric MODULE fussy_fabric.c gpu_memory.c)
  list(APPEND modules fussy_fabric)
endif()

foreach(name IN LISTS modules)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

if(WEFT_HAVE_LIBFABRIC)
  find_library(WEFT_LIBFABRIC fabric)
  target_compile_definitions(fussy_fabric PRIVATE REAL_LIBFABRIC="${WEFT_LIBFABRIC}")
  set_target_properties(fussy_fabric PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fussy)
endif()

add_executable(networks_nics nics.c)
target_link_libraries(networks_nics PRIVATE weft_net)
