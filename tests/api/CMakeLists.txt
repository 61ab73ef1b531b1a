# One program holds every scenario. It sees the library through the public headers alone.
if(NOT TARGET nccl)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS rig/*.c programs/*.c scenarios/*.c)
add_executable(scenarios ${sources})
target_include_directories(scenarios PRIVATE .)
target_link_libraries(scenarios PRIVATE nccl Threads::Threads ${CMAKE_DL_LIBS} m)
# The reference only computes, and would take most of a sanitizer's time.
set_source_files_properties(programs/call.c programs/element.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

add_executable(refusals refusals.c)
target_link_libraries(refusals PRIVATE nccl ${CMAKE_DL_LIBS})
