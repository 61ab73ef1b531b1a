# Programs with kernels of their own, which use the device API.
#
# add_cuda_program(NAME FILE.cu...) builds NAME in CMAKE_RUNTIME_OUTPUT_DIRECTORY, with nvcc and
# no device link step. Where there is the stub driver, it also builds NAME_on_stub.
# With NVSHMEM before the files, it links that library as well as NCCL.
set(WEFT_PROGRAM_FLAGS -O2 CACHE STRING "Options of nvcc for examples, tests and benchmarks")

function(add_cuda_program name)
  set(libraries nccl)
  if(ARGV1 STREQUAL "NVSHMEM")
    list(POP_FRONT ARGN)
    list(APPEND libraries nvshmem_host)
  endif()
  list(TRANSFORM libraries PREPEND -l OUTPUT_VARIABLE links)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
  if(COMMAND add_guest_program)
    add_guest_program(${name}_on_stub ${sources})
    target_link_libraries(${name}_on_stub PRIVATE ${libraries})
  endif()
  if(NOT WEFT_KERNEL_IMAGE OR WEFT_SANITIZE)
    return()
  endif()
  set(objects "")
  foreach(source IN LISTS sources)
    get_filename_component(stem ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_${stem}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${WEFT_NVCC} -std=c++17 -Wno-deprecated-gpu-targets
              ${WEFT_PROGRAM_FLAGS} ${WEFT_PROGRAM_TARGETS}
              "$<$<BOOL:${WEFT_WERROR}>:--Werror=all-warnings>" -I${PROJECT_SOURCE_DIR}/include
              -MD -MF ${object}.d -c -o ${object} ${source}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${WEFT_NVCC} -Wno-deprecated-gpu-targets -o ${program} ${objects} -L$<TARGET_FILE_DIR:nccl>
            ${links} -Xlinker -rpath=$<TARGET_FILE_DIR:nccl>,--enable-new-dtags
    DEPENDS ${objects} ${libraries}
    VERBATIM)
  add_custom_target(${name}_program ALL DEPENDS ${program})
endfunction()
